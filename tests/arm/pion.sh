#!/usr/bin/env bash
# A solve prints the same bytes as on x86. Emulation is slow, so these are only two of the runs of same_bytes.sh.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/../lattice/common.sh"

solve=(pion --random 7 --dims "4,3,2,5" --kappa 0.08)
run_on 1,1,1,2 "${solve[@]}" --pipelined --halo copy
same_as "$expected/pion.txt"
run_on 2,1,1,1 "${solve[@]}" --halo in-place
same_as "$expected/pion.txt"
