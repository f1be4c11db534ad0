#!/usr/bin/env bash
# device.sh few: a solve with --device prints the bytes that the host's does, or says why it can't.
# device.sh known ARGUMENTS...: known_values.sh, with --device.
# shellcheck source=tests/lattice/common.sh
source "$(dirname "$0")/common.sh"

small=(pion --random 7 --dims "3,2,3,4" --kappa 0.05 --tolerance 1e-2)
CUDA_VISIBLE_DEVICES='' refused '--device needs a GPU' 2 "${small[@]}" --device
if ! launch 1 pion --random 1 --dims 1,1,1,1 --kappa 0.01 --tolerance 0.1 --device && grep 'needs a GPU' err; then
    exit 77
fi

# check GRID ARGUMENTS...
check() {
    run_on "$@" --device
    same_as host
}

if [[ $1 == known ]]; then
    SOLVER_FLAG=--device bash "$here/known_values.sh" "${@:2}"
    exit
fi

run 1 "${small[@]}"
cp out host
check 1,1,1,1 "${small[@]}"
COMM_LOOPBACK=1 check 1,1,1,1 "${small[@]}"
check 2,1,1,1 "${small[@]}" --pipelined
COMM_SHM=0 check 1,1,1,2 "${small[@]}"
check 1,2,1,1 "${small[@]}" --split 1,2,1,1

check 1,1,1,1 "${small[@]}" --graph
COMM_LOOPBACK=1 check 1,1,1,1 "${small[@]}" --graph
COMM_LOOPBACK=1 COMM_DEVICE_COPY=0 COMM_NCCL=1 check 1,1,1,1 "${small[@]}" --graph
COMM_SHM=1 check 2,1,1,1 "${small[@]}" --graph
if [[ ${STANDIN-} ]]; then COMM_SHM=0 COMM_NCCL=1 check 1,1,1,2 "${small[@]}" --graph; fi
# With a second card in sight, latcomm would also warn that the two hosts' ranks leave it idle.
cards=${CUDA_VISIBLE_DEVICES:-0}
CUDA_VISIBLE_DEVICES=${cards%%,*} COMM_RANKS_PER_HOST=1 refused '--graph needs routes.*COMM_NCCL' 2 "${small[@]}" --device --graph
refused 'needs --device' 1 "${small[@]}" --graph

# The last residual is computed afresh, after a norm that was never used.
refused 'did not converge in 2 iterations' 1 "${small[@]}" --max-iterations 2
grep '^lattice' err >host
for graph in '' --graph; do
    refused 'did not converge in 2 iterations' 1 "${small[@]}" --max-iterations 2 --device $graph
    grep -qxFf host err || fail "$last_run gave another residual than the host"
done
