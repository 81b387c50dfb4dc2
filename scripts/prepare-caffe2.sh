#!/bin/sh
# usage: prepare-caffe2.sh [FOLDER]
# Installs real Caffe2, which the tests of the importer take as their oracle, from conda-forge. It needs micromamba, and
# does nothing once it has succeeded. Later builds of PyTorch leave Caffe2's operators out.
set -eu
folder=${1:-.venv-caffe2}
build='pytorch=1.10.0=cpu_py39hc5866cc_0'

[ "$(cat "$folder/installed" 2>/dev/null)" = "$build" ] && exit 0
echo "Installing Caffe2 in $folder"
mkdir -p "$(dirname "$folder")"
micromamba create --yes --quiet --prefix "$(realpath "$folder")" --override-channels --channel conda-forge \
    "$build" 'protobuf<3.21' six
"$folder/bin/python" -c 'from caffe2.python import workspace' 2>/dev/null
echo "$build" >"$folder/installed"
