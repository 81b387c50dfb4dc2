#!/bin/sh
# usage: clang-tidy.sh BUILD_FOLDER [PATTERN]
# Runs clang-tidy, two files at a time, on the sources of a configured build, or on those whose path matches PATTERN.
set -eu
files=$(sed -n "s|^ *\"file\": \"$PWD/\\(.*\\)\",*\$|\\1|p" "$1/compile_commands.json" | sort -u | grep -E "${2:-.}") || {
    echo "$0: $1 has no such sources" >&2
    exit 1
}
# Without carets the compiler leaves out its count of the warnings that were suppressed in system headers.
# The analyser gets a tenth of its usual budget of paths for each function, to keep this to minutes.
echo "$files" | xargs -P 2 -n 1 clang-tidy -p "$1" --quiet --extra-arg=-fno-caret-diagnostics \
    --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes=20000
