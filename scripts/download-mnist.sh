#!/bin/sh
# Downloads the four files of MNIST (LeCun, Cortes and Burges) into a folder. Sound files that are there are kept.
#
#     scripts/download-mnist.sh FOLDER [MIRROR_URL]
set -eu
if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    echo "usage: $0 FOLDER [MIRROR_URL]" >&2
    exit 2
fi
folder=$1
mirror=${2:-https://ossci-datasets.s3.amazonaws.com/mnist}

# The sums are of the contents, since mirrors compress them differently.
has_sum() {
    [ -f "$1" ] && [ "$(gzip -dc <"$1" 2>/dev/null | sha256sum)" = "$2  -" ]
}

download() {
    has_sum "$folder/$1" "$2" && return
    partial=$folder/$1.partial
    trap 'rm -f "$partial"' EXIT
    echo "downloading $mirror/$1" >&2
    curl --fail --silent --show-error --location --retry 3 --output "$partial" "$mirror/$1"
    if ! has_sum "$partial" "$2"; then
        echo "$mirror/$1 has the wrong checksum" >&2
        exit 1
    fi
    mv "$partial" "$folder/$1"
}

mkdir -p "$folder"
download train-images-idx3-ubyte.gz ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db
download train-labels-idx1-ubyte.gz 65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5
download t10k-images-idx3-ubyte.gz 0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7
download t10k-labels-idx1-ubyte.gz ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2
