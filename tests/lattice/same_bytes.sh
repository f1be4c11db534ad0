#!/usr/bin/env bash
# same_bytes.sh few|many: a solve prints the same bytes on every grid and route. All backends compare with one
# recorded output, and so with each other; free_field.sh and known_values.sh are what show the numbers to be right.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

solve=(pion --random 7 --dims "4,3,2,5" --kappa 0.08)
check() {
    run_on "$1" "${solve[@]}" "${@:2}"
    same_as "$expected/pion.txt"
}

if [[ $1 == few ]]; then
    check 1,1,1,1
    COMM_LOOPBACK=1 check 1,1,1,1
    check 1,1,1,2 --pipelined
    COMM_SHM=0 check 1,2,1,1 --pipelined
    COMM_SHM=0 check 1,1,2,1
    check 2,1,1,1 --split 2,1,1,1
    check 1,3,1,1 --halo copy
    check 3,1,1,1 --halo in-place
    grep -q "whole spinors in place" err || fail "--halo in-place was not used"
    exit
fi

for grid in 4,1,1,1 3,1,1,1 1,1,1,5 2,2,1,1 1,1,2,3 3,2,1,2 2,2,2,2; do
    check "$grid" --halo copy
    check "$grid" --halo in-place
done
COMM_VERIFY=1 check 1,1,2,2 --halo in-place --pipelined
COMM_RANKS_PER_HOST=2 check 2,1,1,2 --halo in-place --split 2,1,1,1
COMM_RANKS_PER_HOST=2 check 1,1,2,2
COMM_RANKS_PER_HOST=3 check 2,1,1,2 --pipelined
COMM_SHM=0 COMM_LOOPBACK=1 check 2,1,1,2
check 2,1,1,4 --split 1,1,1,2 --pipelined
check 1,1,1,5 --split 1,1,1,5 # the last round leaves sub-grids idle
check 2,2,2,2 --split 2,2,2,2 # more sub-grids than sources
COMM_RANKS_PER_HOST=2 check 3,1,1,2 --split 3,1,1,1
run 6 "${solve[@]}" --split 2,1,1,1 # no grid given
same_as "$expected/pion.txt"
