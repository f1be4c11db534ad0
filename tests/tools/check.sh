#!/bin/sh
# check.sh LATCOMM [CHECK_FAULTY]
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

# on RANKS ARGUMENT...
on() {
    ranks=$1
    shift
    # shellcheck disable=SC2086 # the launcher has several words
    COMM_RANKS=$ranks ${LAUNCHER:+$LAUNCHER $ranks} "$latcomm" check "$@"
}

exits 0 on 2 --links
prints out '^0 +[^ ]+ +2  0 1$'
prints out '^(devices: |rank +device)'
prints out '^message +shm +2 '
prints out '^long_message +backend +2  the message is over COMM_SHM_MESSAGE_LIMIT$'
prints out '^plan +self +6 '
has_lines 1 '^link rank 0 on .* to rank 1 on .*, route shm: [0-9.]+ us, [0-9.e-]+ GB/s$'
prints out '^predict flags: --host-latency [0-9.e-]+ --host-bandwidth [0-9.e+]+$'
has_lines 1 '^passed: faults 0'

export COMM_SHM=0
exits 0 on 2
prints out '^plan +backend +2  shared memory is switched off'
unset COMM_SHM

exits 1 on 2 --grid 1x1x3x1
prints err 'comm_grid_create'
refuses 'slow-factor is 0.5' check --slow-factor 0.5
refuses 'grid' check --grid 2,2

[ $# = 2 ] || exit 0
exits 0 on 1
export COMM_RANKS_PER_HOST=3
exits 0 on 6 --grid 3,1,2,1 --links --bytes 1e4
has_lines 9 '^link '
prints out '^message +backend +6  the peer is on another host$'
prints out '^predict flags: --latency .* --bandwidth .* --host-latency .* --host-bandwidth '
unset COMM_RANKS_PER_HOST

exits 1 "$2" damage
has_lines 1 '^FAULT rank 3 on .* got wrong data from rank 2 on .*, at -t: 1 x message$'
prints out '^FAILED: faults 1'
exits 0 "$2" slow
prints out '^SLOW rank 2 on .*, \+t to rank 3 '
exits 1 "$2" strict
exits 1 "$2" lose
prints err 'receive of 20000 bytes from rank 2'
