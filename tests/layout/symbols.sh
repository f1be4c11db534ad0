#!/usr/bin/env bash
# Usage: symbols.sh SHARED STATIC BACKEND [LIBQMP]   compares what the libraries define with the functions in api.txt
set -euo pipefail
export LC_ALL=C

recorded() {
    awk -v prefix="^$1" '$1 ~ /^(function|variable)$/ && $2 ~ prefix { print $2 }' "$(dirname "$0")/api.txt" | sort
}

defined() {
    nm --defined-only --extern-only --format=posix "$@" | awk 'NF > 2 { print $1 }' | sort -u
}

# compare LIBRARY, with the names on standard input.
compare() {
    diff - <(defined --dynamic "$1") && return
    echo "The record (<) and $1 (>) differ. To record a new function, run tests/layout/api.sh --update"
    return 1
}

other_backends=$(printf '_%s\\(_\\|$\\)\n' mpi qmp | grep -v "$3")
recorded comm_ | grep -v "$other_backends" | compare "$1"
[[ ! ${4-} ]] || recorded QMP_ | compare "$4"

# Hiding doesn't work in a static library, so there only a prefix keeps names from clashing with a user's. NVTX's
# are weak, and meant to be shared by all who include its header.
if defined "$2" | grep -vE '^(comm_|lc_|nvtx|InitializeInjectionNvtx)'; then
    echo "These names in the static library lack the prefix comm_ or lc_."
    exit 1
fi

if [[ $(readelf --dynamic "$1") != *'soname: [liblatcomm.so.0]'* ]]; then
    echo "Programs that were linked earlier look for liblatcomm.so.0, which is no longer the library's name."
    exit 1
fi

# A program brings its own OpenMP, which may be another than the one that latcomm's compiler has.
if { readelf --dynamic "$1" && nm --undefined-only "$1" "$2"; } | grep -E 'lib[gi]?omp| (GOMP_|omp_|__kmpc_)'; then
    echo "The library must not need OpenMP."
    exit 1
fi
