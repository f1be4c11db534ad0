#!/usr/bin/env bash
# Usage: symbols.sh SHARED STATIC BACKEND   compares what the libraries define with src/symbols.txt
#        symbols.sh --update                rewrites that list from the public headers
set -euo pipefail
export LC_ALL=C
root=$(cd "$(dirname "$0")/../.." && pwd)
list=$root/src/symbols.txt

declared() {
    find "$root/include" -name '*.h' -exec sed -nE 's/^COMM_API.*[ *](comm_[a-z0-9_]+)\(.*/\1/p' {} + | sort
}

defined() {
    nm --defined-only --extern-only --format=posix "$@" | awk 'NF > 2 { print $1 }' | sort -u
}

if [[ $1 == --update ]]; then
    declared >"$list"
    exit
fi

other_backends=$(printf '_%s\\(_\\|$\\)\n' mpi qmp | grep -v "$3")
if ! diff "$list" <(declared) || ! diff <(grep -v "$other_backends" "$list") <(defined --dynamic "$1"); then
    echo "The list (<) and the headers or the library (>) differ. If that is meant, run tests/layout/symbols.sh --update"
    exit 1
fi

# Hiding doesn't work in a static library, so there only a prefix keeps names from clashing with a user's. NVTX's
# are weak, and meant to be shared by all who include its header.
if defined "$2" | grep -vE '^(comm_|lc_|nvtx|InitializeInjectionNvtx)'; then
    echo "These names in the static library lack the prefix comm_ or lc_."
    exit 1
fi
