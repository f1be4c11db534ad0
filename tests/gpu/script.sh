#!/usr/bin/env bash
# Runs scripts/test-gpu on programs that only note how they were started, to check how it drives a real build.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin"

# program NAME BODY
program() {
    printf '#!/usr/bin/env bash\n%s\n' "$2" >"$work/bin/$1"
    chmod +x "$work/bin/$1"
}

# shellcheck disable=SC2016 # the programs expand these themselves
{
    program launch 'RANKS=$2 exec "${@:3}"'
    program latcomm '[[ $1 == --version ]] && echo "latcomm 9.9, mpi" || echo "ratio device_pack 0.5"'
    program lattice '[[ $* == *--graph* && $RANKS == 2 && ! $COMM_NCCL ]] && echo wrong || echo correlator'
    program conformance_gpu '
        [[ ! $NO_GPU ]] || { echo "there is no GPU" && exit 77; }
        echo "ranks $RANKS, queues ${CUDA_DEVICE_MAX_CONNECTIONS-default}, cards $CUDA_VISIBLE_DEVICES" >>"$0.log"
        [[ $RANKS != 2 || $* == *gpu/broken ]] || { echo "running gpu/broken" && exit 1; }
        echo "3 cases passed"'
}

# run EXIT_CODE [VARIABLE=VALUE]
run() {
    local status=0
    env -u CUDA_DEVICE_MAX_CONNECTIONS LAUNCHER="$work/bin/launch -n" CUDA_VISIBLE_DEVICES=0,1,2,3 "${@:2}" \
        "$root/scripts/test-gpu" "$work" >"$work/out" 2>&1 || status=$?
    ((status == $1)) || { cat "$work/out" && echo "FAILED: the exit code is $status" && exit 1; }
}

# expect FILE TEXT
expect() {
    grep -qF -- "$2" "$work/$1" || { cat "$work/$1" && echo "FAILED: $1 lacks \"$2\"" && exit 1; }
}

run 1
for ranks in 1 2 4; do
    expect bin/conformance_gpu.log "ranks $ranks, queues default, cards 0,1,2,3"
done
(($(grep -c '^ranks 2' "$work/bin/conformance_gpu.log") == 2)) || { echo "FAILED: it stopped at a failed case" && exit 1; }
for line in 'latcomm 9.9' 'FAILED  2 ranks: gpu/broken' 'passed  4 ranks: 3 cases passed' \
    'FAILED  the pion as a graph on 2 ranks differs' 'ratio device_pack 0.5' '2 failed'; do
    expect out "$line"
done

run 77 NO_GPU=1
expect out 'nothing was tested'
