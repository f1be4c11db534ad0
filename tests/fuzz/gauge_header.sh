#!/usr/bin/env bash
# gauge_header.sh FUZZER FIXTURE RUNS: a seeded run, from a small valid file of each format.
set -euo pipefail
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT
for format in milc-big milc-little nersc-32-big nersc-3x3 ildg-32 ildg-bare scidac-32 lime-data-32 qio-gauge-third; do
    "$2" "$format" 1 1 1 1 >"$corpus/$format"
done
"$1" -seed=1 -runs="$3" -max_len=4096 -timeout=20 -verbosity=0 -print_final_stats=1 "$corpus"
