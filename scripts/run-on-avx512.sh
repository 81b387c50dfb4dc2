#!/usr/bin/env bash
# usage: run-on-avx512.sh [--with PATH]... COMMAND
# Runs a shell command on a one-core AVX-512 machine emulated by Bochs (QEMU has no AVX-512), and passes on its output,
# with standard error merged in, and its exit status. The machine has busybox, a copy of each PATH at the same place,
# and the libraries that those need; it has no network, and what it writes is lost. The command starts in this folder.
# The status is 124 after TIME_LIMIT seconds (default 600), and 125 if the machine itself fails.
set -euo pipefail
cd -P . # so that $PWD agrees with realpath
scripts=$(cd "$(dirname "$0")" && pwd)
guest=${scripts%/*}/build-bochs
time_limit=${TIME_LIMIT:-600}

fail() {
    echo "$0: $1" >&2
    exit "${2:-125}"
}

# These are unpacked, not installed, and apt works on package lists of its own, so this machine stays as it is.
fetch_guest() (
    mkdir -p "$work/apt/lists/partial"
    cd "$work/apt"
    options=(-o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
    apt-get -qq "${options[@]}" update
    kernel=$(apt-cache "${options[@]}" depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2 }')
    apt-get -qq "${options[@]}" download "$kernel" busybox-static isolinux syslinux-common
    for package in *.deb; do dpkg-deb --extract "$package" .; done
    mkdir -p "$guest"
    cp bin/busybox usr/lib/ISOLINUX/isolinux.bin usr/lib/syslinux/modules/bios/ldlinux.c32 "$guest"
    cp boot/vmlinuz-* "$guest/linux"
)

make_initramfs() {
    local root=$work/root
    mkdir -p "$root"/{bin,dev,proc,sys,tmp} "$root$PWD"
    cp "$guest/busybox" "$root/bin"
    # ldd fails on scripts and static programs, which need nothing.
    for path in "${paths[@]}"; do
        echo "$path"
        find -L "$path" -type f -executable -exec ldd {} + 2>/dev/null | sed -n 's|^\t[^/]*\(/.*\) (0x.*|\1|p' || true
    done | sort -u | xargs -r -d '\n' cp -RL --parents -t "$root"
    printf 'cd %q || exit\n%s\n' "$PWD" "$command" >"$root/command"
    cat >"$root/init" <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
stty -F /dev/ttyS1 115200 raw
if grep -qw avx512f /proc/cpuinfo; then
    set -o pipefail
    sh /command </dev/null 2>&1 | cat >/dev/ttyS1 # the pipe hides that this is a terminal
    status=$?
    stty -F /dev/ttyS1 raw # waits until the output has left
    echo "exit status $status"
else
    echo "The emulated processor does not show avx512f."
fi
stty raw
poweroff -f
END
    chmod +x "$root/init"
    (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0)
}

make_disc() {
    mkdir "$work/disc"
    cp "$guest"/{linux,isolinux.bin,ldlinux.c32} "$work/disc"
    make_initramfs >"$work/disc/initrd"
    # Bochs gives a wrong size for the compacted XSAVE area, on which Linux would turn off XSAVE, and AVX with it.
    # It also offers FSRM with fast strings off, which breaks the kernel's memmove. The second line saves time.
    local options="console=ttyS0,115200 quiet panic=-1 clearcpuid=xsaves,xsavec,pku,fsrm"
    options+=" mitigations=off nokaslr cryptomgr.notests init_on_alloc=0 tsc=reliable"
    echo "default linux initrd=initrd $options" >"$work/disc/isolinux.cfg"
    genisoimage -quiet -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table -o "$work/disc.iso" "$work/disc"
}

run_bochs() {
    cat >bochsrc <<'END'
cpu: model=corei7_icelake_u, ips=100000000, reset_on_triple_fault=0
memory: guest=512, host=512
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/bochs/VGABIOS-lgpl-latest
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=file, dev=output
display_library: term
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
info: action=ignore
error: action=ignore
END
    echo continue >debugger # Debian's build starts in its debugger
    touch console output
    # The terminal display is the only one that needs neither a screen nor a port, but it catches SIGTERM.
    TERM=dumb timeout --foreground --kill-after=1 "$time_limit" \
        bochs-bin -q -f bochsrc -rc debugger </dev/null >log 2>&1 &
    tail -c +1 -f -s 0.1 --pid=$! output &
    wait
}

paths=()
while [[ ${1:-} = --with && $# -ge 2 ]]; do
    [[ -e $2 ]] || fail "there is no $2" 2
    paths+=("$(realpath --no-symlinks "$2")")
    shift 2
done
(($# == 1)) || fail "usage: run-on-avx512.sh [--with PATH]... COMMAND" 2
command=$1

"$scripts/install-packages.sh" avx512 >&2
work=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; wait; rm -rf "$work"' EXIT
[[ -e $guest/linux ]] || fetch_guest >&2
make_disc
cd "$work"
SECONDS=0
run_bochs

status=$(sed -n 's/^exit status \([0-9]*\).*/\1/p' console)
[[ -z $status ]] || exit "$status"
((SECONDS < time_limit)) || fail "stopped after $time_limit s" 124
tail -n 20 log console >&2
fail "the emulated machine did not complete the command"
