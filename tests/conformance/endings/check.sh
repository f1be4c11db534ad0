#!/usr/bin/env bash
# Usage: check.sh PROGRAM. Runs jobs that end badly, and checks their exit codes and what they print.
set -u
program=$1
failed=0

# expect WAY RANKS CODE PATTERN LINES: so many lines of the job's output match the pattern.
expect() {
    local code
    # shellcheck disable=SC2086 # the launcher is a command with its flags
    output=$(COMM_RANKS=$2 timeout 60 ${LAUNCHER:+$LAUNCHER $2} "$program" "$1" 2>&1)
    code=$?
    if [[ $code != "$3" || $(grep -cE "$4" <<<"$output") != "$5" ]]; then
        printf '%s on %s ranks: expected exit code %s and %s lines with "%s"; got %s and:\n%s\n' \
            "$1" "$2" "$3" "$5" "$4" "$code" "$output"
        failed=1
    fi
}

expect well 2 0 . 0
expect bad-grid 1 1 'comm_grid_create.*\b2\b.*\b1\b|comm_grid_create.*\b1\b.*\b2\b' 1
expect bad-grid 3 1 'comm_grid_create.*\b3\b' 1
expect abort 2 42 comm_wait 0
expect library-error 2 1 comm_start 1
expect in-turn 2 1 'no convergence' 1
expect own-code 2 7 comm_start 0
expect early 2 1 'comm_wait.*rank 1' 1
COMM_SHM=perhaps expect well 2 1 'COMM_SHM.*perhaps' 1
COMM_VERIFI=1 expect well 2 0 'comm_run.*COMM_VERIFI.*did you mean COMM_VERIFY' 1
expect clone-left 2 0 'alive at finalize: clone \(1\)' 2
LAUNCHER='' SLURM_STEP_NUM_TASKS=4 expect well 1 0 'started 4 processes.*srun' 1
expect other-busy 2 1 'no convergence' 1
if [[ $output != *'no convergence'*'still busy'* ]]; then
    echo "the sentence came late: $output"
    failed=1
fi
if [[ $LAUNCHER ]]; then
    expect suspend 2 0 'timed out' 0
    LAUNCHER='' expect well 4 0 'COMM_RANKS is 4, but the job has 1 rank; .* mpiexec -n 4' 1
    expect others-hang 2 7 comm_wait 0
fi
exit $failed
