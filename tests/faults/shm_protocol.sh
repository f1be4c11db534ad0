#!/bin/sh
# Checks every interleaving of the model beside this file, and that each mutant fails as it should.
set -eu
model=$(cd "$(dirname "$0")" && pwd)/shm_protocol.pml
if ! command -v spin >/dev/null; then
    echo "spin isn't installed"
    exit 77
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect PATTERN SEARCH-FLAG DEFINITION...
expect() {
    pattern=$1 flag=$2
    shift 2
    spin "$@" -a "$model" >out
    cc -w -DSAFETY -o pan pan.c
    ./pan -w16 "$flag" >out || true
    if ! grep -q "$pattern" out || grep -q 'too small' out; then
        cat out
        echo "FAILED: $* did not give: $pattern"
        exit 1
    fi
    echo "$*: $pattern,$(grep 'states, stored' out | tr -s ' ')"
}

for protocol in -DRING -DLANE; do
    expect 'errors: 0' -n "$protocol"
    expect 'pan:1: assertion violated' -E "$protocol" -DNO_ACKNOWLEDGEMENT
done
expect 'pan:1: invalid end state' -n -DRING -DNO_FIRST_NAP
expect 'pan:1: invalid end state' -n -DLANE -DNO_WAKE
