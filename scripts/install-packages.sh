#!/bin/sh
# usage: install-packages.sh [--check] GROUP...
# Installs the Debian packages that the groups need and this machine lacks. With --check, or where there is no apt-get,
# it only names them. It probes for programs and headers, not for packages, so that any installation of them counts.
set -eu

program() { command -v "$1" >/dev/null; }
header() { printf '#include <%s>\n' "$1" | ${CC:-cc} -E - >/dev/null 2>&1; }
library() { /sbin/ldconfig -p | grep -qF "$1"; }
succeeds() { "$@" >/dev/null 2>&1; }

# need PACKAGE PROBE...
need() {
    package=$1
    shift
    "$@" || missing="$missing $package"
}

find_missing() {
    missing=
    for group in "$@"; do
        case $group in
        build)
            need gcc succeeds ${CC:-cc} --version
            need libc6-dev header stdio.h
            need make program make
            need cmake program cmake
            need libpng-dev header png.h
            ;;
        libraries)
            need libjpeg-dev header jpeglib.h
            need zlib1g-dev header zlib.h
            need libjansson-dev header jansson.h
            ;;
        mpi)
            need libopenmpi-dev succeeds mpicc -E -include mpi.h -x c /dev/null
            need openmpi-bin program mpirun
            ;;
        cmocka) need libcmocka-dev header cmocka.h ;;
        python)
            need python3-venv succeeds python3 -c 'import ensurepip, venv'
            need g++ program c++
            need curl program curl # for the tests of download-mnist.sh
            ;;
        package)
            need git program git
            need ccache program ccache
            ;;
        clang)
            need clang program clang
            need clang-format program clang-format
            need clang-tidy program clang-tidy
            ;;
        fuzz)
            need libclang-rt-dev test -e "$(clang --print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer-$(uname -m).a"
            need g++ program c++ # libFuzzer needs its library
            need llvm program llvm-symbolizer
            ;;
        aarch64)
            need gcc-aarch64-linux-gnu program aarch64-linux-gnu-gcc
            need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
            need qemu-user program qemu-aarch64
            ;;
        cortex)
            need gcc-arm-none-eabi program arm-none-eabi-gcc
            need libnewlib-arm-none-eabi succeeds arm-none-eabi-gcc -E -include string.h -x c /dev/null
            need qemu-system-arm program qemu-system-arm
            ;;
        opencl)
            need pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
            need ocl-icd-libopencl1 library libOpenCL.so.1 # the loader, which no driver brings along
            need opencl-c-headers header CL/cl.h
            ;;
        manual)
            need pkgconf program pkg-config
            need groff-base program groff
            need zsh program zsh
            need fish program fish
            ;;
        browser) need chromium program chromium ;;
        tcc) need tcc program tcc ;;
        avx512)
            need bochs program bochs-bin
            need bochs-term test -e /usr/lib/x86_64-linux-gnu/bochs/plugins/libbx_term_gui.so
            need bochsbios test -e /usr/share/bochs/BIOS-bochs-latest
            need vgabios test -e /usr/share/bochs/VGABIOS-lgpl-latest
            need cpio program cpio
            need genisoimage program genisoimage
            ;;
        *)
            echo "$0: there is no group \"$group\"" >&2
            exit 2
            ;;
        esac
    done
}

give_up() {
    echo "These packages are missing, by their names in Debian:$missing" >&2
    echo "$1" >&2
    exit 1
}

check_only=false
if [ "${1:-}" = --check ]; then
    check_only=true
    shift
fi

find_missing "$@"
[ -n "$missing" ] || exit 0
if $check_only || ! program apt-get; then
    give_up "Install them with this system's package manager, and try again."
fi

sudo=
if [ "$(id -u)" -ne 0 ]; then
    program sudo || give_up "There is no sudo. Run as root: apt-get install$missing"
    sudo=sudo
fi
echo "Installing with ${sudo:+sudo }apt-get:$missing"
# One broken source fails the update, though the packages may well come from another.
$sudo apt-get update -qq || true
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing ||
    give_up "apt-get could not install them."
