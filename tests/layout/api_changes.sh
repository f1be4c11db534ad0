#!/usr/bin/env bash
# Changes a copy of the headers, to show that api.sh tells growth from breakage.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"
cp -r --parents include compat/qmp/qmp.h tests/layout "$work"
cd "$work"
api=tests/layout/api.sh
$api --rewrite

fail() {
    echo "$*"
    cat output
    exit 1
}

# change HEADER SED_SCRIPT EXPECTED_LINE
expected=()
change() {
    sed -i -E "$2" "$1"
    expected+=("$3")
}

# expect_failure [MODE], which names all the changes and leaves the record alone.
expect_failure() {
    local line
    cp tests/layout/api.txt before
    ! $api "$@" >output || fail "api.sh $* passed"
    cmp before tests/layout/api.txt
    for line in "${expected[@]}"; do grep -q "^$line" output || fail "api.sh $* didn't say: $line"; done
}

change include/comm/grid.h 's/^\} comm_grid_options_t/double later; &/' 'grown: member comm_grid_options_t.later'
change include/comm_cuda.h 's/uint64_t reserved\[([0-9]+)\]/int later; uint64_t reserved[\1 - 1]/' \
    'grown: member comm_cuda_device_t.later'
change include/comm/grid.h 's/^\} comm_order_t/, COMM_LATER &/' 'grown: constant COMM_LATER'
echo 'typedef struct { int x; } comm_later_t; int comm_later(comm_later_t *);' >include/comm_later.h
expected+=('grown: struct comm_later_t' 'grown: function comm_later')
expect_failure
$api --update >output || fail "growth was refused"
$api >output || fail "growth wasn't recorded"

expected=()
change include/comm/base.h 's/size_t block;/size_t count;/; t; s/size_t count;/size_t block;/' \
    'BROKEN: member comm_buffer_t.block was at 8'
change include/comm/base.h 's/ptrdiff_t stride;/size_t stride;/' 'BROKEN: member comm_buffer_t.stride'
change include/comm/base.h 's/COMM_ERR_STATE = -2/COMM_ERR_STATE = -99/' 'BROKEN: constant COMM_ERR_STATE was -2'
change include/comm/collective.h '/ comm_barrier\(/d' 'BROKEN: function comm_barrier is gone'
change include/comm/collective.h 's/float f32;//' 'BROKEN: member comm_located_t.value.f32 is gone'
change include/comm/collective.h 's/comm_collective_kind_t kind;/& int hidden;/' 'BROKEN: member comm_collective_t.hidden'
change include/comm/communicator.h 's/^\} comm_options_t/int last; &/' 'BROKEN: struct comm_options_t ends in padding'
change include/comm_window.h 's/^\} comm_window_options_t/int a; double b; &/' 'BROKEN: struct comm_window_options_t has'
change include/comm/trace.h 's/uint64_t reserved/double extra; &/' 'BROKEN: struct comm_counter_t was'
change include/comm/halo.h 's/\(side\) > 0/(side) < 0/' 'BROKEN: macro COMM_FACE'
change include/comm_mpi.h 's/MPI_Comm \*native/void *native/' 'BROKEN: function comm_mpi_export'
change include/comm_device.cuh 's/int comm_scalar_rank/long comm_scalar_rank/' 'BROKEN: inline comm_scalar_rank'
change compat/qmp/qmp.h '/ QMP_barrier\(/d' 'BROKEN: function QMP_barrier is gone'
expect_failure
expect_failure --update
