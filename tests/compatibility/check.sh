#!/usr/bin/env bash
# Usage: check.sh COMMIT. Compiles a release's examples and conformance suite against its own headers, and runs them on
# the installed shared library.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/../install/common.sh"
if ! git -C "$root" cat-file -e "$1^{commit}" 2>/dev/null; then
    echo "this check needs commit $1, which isn't in this copy's history"
    exit 77
fi
git -C "$root" archive "$1" include examples tests/conformance tests/support tools/common src/core/hash.h | tar -x

cp "$root/tests/compatibility/private.h" tests/support
sed -i -E 's/(\w+)->engine->settings\.timeout/*timeout_of(\1)/; s|"core/(engine\|shared\|withhold)\.h"|"private.h"|
    s/lc_(shares_memory|withholds)/\1/g' tests/conformance/*.c
# This case parses the columns of the table of statistics, which no release promises to keep.
sed -i '/^CONFORMANCE(trace, the_table_merges_all_ranks)/,/^}/d' tests/conformance/trace.c
"$CC" -std=c11 -D_GNU_SOURCE -I"$root/include" -I"$root/src" -c "$root/tests/compatibility/private.c"

libdir=$(dirname "$(find "$prefix" -name liblatcomm.so.0)")
export LD_LIBRARY_PATH=$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# build PROGRAM ARGUMENT...
build() {
    "$CC" -std=c11 -D_GNU_SOURCE -ffp-contract=off -Wno-psabi -Iinclude -o "$@" -L"$libdir" -llatcomm -lm -pthread
}

for example in first heat staggered; do build $example examples/$example.c; done
expect "$first_result" ./first
expect "$heat_result" ./heat
[[ $(launch ./staggered 2) == *'plane wave 3.9613346379'* ]] || fail "staggered printed another result"

# The rest is slower to compile, and asks nothing of a launcher that the conformance suite doesn't.
if [[ ! $LAUNCHER ]]; then
    build cg_test examples/cg_test.c -lcriterion
    ./cg_test --jobs 1
    rm examples/lattice/device_cuda.c
    build lattice -Itools/common examples/lattice/*.c tools/common/arguments.c -lz
    solve=(pion --random 1 --dims '2,2,2,4' --kappa 0.05 --tolerance 1e-4 --ranks 2)
    ./lattice "${solve[@]}" >old 2>log || fail "$(<log)"
    "$prefix/bin/lattice" "${solve[@]}" >new 2>log || fail "$(<log)"
    [[ -s old ]] || fail "the old lattice printed nothing"
    diff old new
fi

build conformance -Isrc -Itests -Itests/support -DLC_DEFAULT_BACKEND="comm_backend_$BACKEND" \
    tests/conformance/*.c tests/support/*.c private.o -lmpfr
launch ./conformance 2 | tail -n 1
COMM_RANKS_PER_HOST=2 launch ./conformance 3 | tail -n 1
