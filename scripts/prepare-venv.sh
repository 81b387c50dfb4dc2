#!/bin/sh
# usage: prepare-venv.sh FOLDER REQUIREMENTS
# Makes a virtual environment and installs the requirements in it. It does nothing, and needs no network, until they
# change.
set -eu
folder=$1
requirements=$2
installed=$folder/installed-$(basename "$requirements")

cmp -s "$requirements" "$installed" && exit 0
echo "Installing $requirements in $folder"
[ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
"$folder/bin/python" -m pip install --quiet --no-compile --requirement "$requirements"
cp "$requirements" "$installed"
