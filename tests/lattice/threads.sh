#!/usr/bin/env bash
# --threads changes no byte of the results. $1 is 1 if the program was built with OpenMP.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"
export OMP_WAIT_POLICY=passive # the threads outnumber the cores

solve=(pion --random 7 --dims "4,3,2,5" --kappa 0.08)
refused '--threads' 2 "${solve[@]}" --threads 0
if [[ $1 != 1 ]]; then
    refused '--threads 2 needs OpenMP' 2 "${solve[@]}" --threads 2
    echo "this build has no OpenMP"
    exit 77
fi

run_on 1,1,1,1 "${solve[@]}" --threads 3
same_as "$expected/pion.txt"
run_on 1,1,1,2 "${solve[@]}" --threads 5 --halo copy
same_as "$expected/pion.txt"
run_on 2,1,1,1 "${solve[@]}" --threads 2 --halo in-place --pipelined
same_as "$expected/pion.txt"

run_on 1,2,1,1 generate --dims "4,2,2,6" --beta 5.7 --sweeps 5 --seed 11 --out field --threads 4
sha256sum field >>out
same_as "$expected/generate.txt"

# These faces are large enough for latcomm to share their copying.
large=(generate --dims "12,12,12,4" --beta 6 --sweeps 1 --out field)
run_on 1,1,1,2 "${large[@]}"
mv field alone
run_on 1,1,1,2 "${large[@]}" --threads 3
same_as alone field
