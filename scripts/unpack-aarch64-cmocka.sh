#!/bin/sh
# Unpacks Debian's arm64 build of cmocka where cmake/aarch64_toolchain.cmake looks for it. apt works on package lists
# of its own here, so the machine gains no architecture and no package, and root is not needed.
set -eu
sysroot=$(cd "$(dirname "$0")/.." && pwd)/build-aarch64/sysroot
[ ! -e "$sysroot/usr/include/cmocka.h" ] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial "$sysroot"
touch status

arm64_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State::Lists="$work/lists" -o Dir::State::Status="$work/status" -o Dir::Cache="$work" "$@"
}
arm64_apt update
arm64_apt download libcmocka0:arm64 libcmocka-dev:arm64
dpkg-deb --extract libcmocka0_*.deb "$sysroot"
dpkg-deb --extract libcmocka-dev_*.deb "$sysroot"
