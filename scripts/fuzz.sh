#!/bin/sh
# usage: fuzz.sh SECONDS [TARGET...]
# Runs each fuzz target, by default all, for so many seconds, on one processor each. It goes on from the corpora in
# $FUZZ_CORPUS, and keeps an input that shows a finding in build-fuzz/findings. Build the preset `fuzz` first.
set -eu
cd "$(dirname "$0")/.."
export FUZZ_SECONDS="$1" FUZZ_CORPUS="${FUZZ_CORPUS:-build-fuzz/corpus}"
shift

mkdir -p build-fuzz/findings
PYTHONPATH=scripts:tests/python/helpers "${PYTHON:-.venv/bin/python}" tests/fuzz/seeds.py "$FUZZ_CORPUS"
# With so many edges, weighing them by rarity would take nine tenths of the time, and counting them bloats the corpus.
# clang 14's sanitizers cannot start under the wide address randomisation of recent kernels.
echo "${*:-$(setarch --addr-no-randomize build-fuzz/fuzzer)}" |
    setarch --addr-no-randomize xargs -P "${JOBS:-$(nproc)}" -n 1 sh -c '
        corpus=$FUZZ_CORPUS/$0 log=build-fuzz/$0.log
        mkdir -p "$corpus"
        if build-fuzz/fuzzer --target="$0" --seeds="$corpus" 2>"$log" &&
            build-fuzz/fuzzer --target="$0" "$corpus" -max_total_time="$FUZZ_SECONDS" -max_len=24000 -timeout=60 \
                -entropic=0 -use_counters=0 ${CI:+-seed=1} -mutate_depth=3 \
                -artifact_prefix="build-fuzz/findings/$0-" 2>"$log"; then
            echo "$0: $(grep DONE "$log")"
        else
            grep -v "^#[0-9]" "$log"
            echo "$0: FAILED. To see it again: build-fuzz/fuzzer --target=$0 FILE"
            exit 1
        fi'
