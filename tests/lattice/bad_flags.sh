#!/usr/bin/env bash
# Bad flags and solves that fail get one message on two ranks.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

field=(--random 1 --dims "2,2,1,3")
refused 'give a command' 2
refused "unknown .*'--kapa'" 2 pion "${field[@]}" --kapa 0.1
refused 'pion needs --kappa' 2 pion "${field[@]}"
refused '--kappa.*0,1' 2 pion "${field[@]}" --kappa 0,1
refused 'plaquette does not take --kappa' 2 plaquette "${field[@]}" --kappa 0.1
refused 'not both' 2 plaquette file "${field[@]}"
refused '--halo in-place is for fields on the host' 2 pion "${field[@]}" --kappa 0.1 --halo in-place --device
refused 'has 2 ranks, but --ranks is 3' 2 plaquette "${field[@]}" --grid 1,1,1,2 --ranks 3
refused 'without a site' 2 plaquette "${field[@]}" --grid 1,1,2,1
refused 'does not divide' 2 pion "${field[@]}" --kappa 0.1 --split 1,1,1,3
refused 'out of memory' 2 plaquette --random 1 --dims 250,250,250,250
refused 'not converge in 3 iterations' 2 pion "${field[@]}" --kappa 0.1 --max-iterations 3 --split 2,1,1,1 --pipelined
refused 'rounding holds its residual' 2 pion "${field[@]}" --kappa 0.1 --tolerance 1e-25
refused 'singular or overflows' 2 pion "${field[@]}" --kappa 1e200
if ((${#launcher[@]})); then
    refused '--grid asks for 4 ranks, but the job has 2' 2 plaquette "${field[@]}" --grid 2,2,1,1
else
    "$LATTICE" plaquette "${field[@]}" --ranks 3 >out 2>err
    grep -q '^grid 1,1,1,3 ' err || fail "--ranks did not start three threads"
    run '' pion "${field[@]}" --kappa 0.01 --split 2,1,1,1
    grep -q '^split into 2 ' err || fail "a blank COMM_RANKS did not give one thread per sub-grid"
fi

run 2 plaquette "${field[@]}" --grid 2x1X1x1
grep -q '^grid 2,1,1,1 ' err || fail "2x1X1x1 is not 2,1,1,1"
run 2 --help
[[ $(grep -c '^usage' out) == 1 ]] || fail "--help did not print once"
