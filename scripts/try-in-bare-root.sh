#!/bin/sh
# usage: try-in-bare-root.sh ROOT [TARGET...]   The default targets are demo and test.
# Runs make on a copy of the working tree, inside a minimal Debian that has only make. ROOT is made by debootstrap from
# this machine's release and mirror, unless an earlier call has made it. It needs root's rights, and is not part of CI.
set -eu
fail() { echo "$0: $1" >&2 && exit 2; }
[ $# -ge 1 ] || fail "name a folder for the root"
[ "$(id -u)" -eq 0 ] || fail "debootstrap and chroot need root's rights"
root=$(realpath -m "$1")
shift
[ $# -ge 1 ] || set -- demo test
cd "$(dirname "$0")/.."

if [ ! -d "$root/assay" ]; then
    [ ! -e "$root" ] || fail "$root exists, but is no root that this script has finished"
    command -v debootstrap >/dev/null || fail "install debootstrap"
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $release" | head -n 1)
    [ -n "$mirror" ] || fail "apt knows no mirror of Debian $release: run apt-get update"
    debootstrap --variant=minbase --include=make "$release" "$root" "$mirror"
    mkdir "$root/assay"
fi
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -x -C "$root/assay"

# Of this machine, the root gets only its way to the packages.
cp -L /etc/hosts /etc/resolv.conf "$root/etc"
cp -L "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/pip-certificates.crt"
index=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null || true)}

# The mounts and the processes are in namespaces of their own, and end with make.
exec unshare --mount --pid --fork --kill-child sh -ec '
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    exec chroot "$0" "$@"' "$root" \
    env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin PIP_CERT=/etc/pip-certificates.crt \
    ${index:+"PIP_INDEX_URL=$index"} ${http_proxy:+"http_proxy=$http_proxy"} ${https_proxy:+"https_proxy=$https_proxy"} \
    make -C /assay "$@"
