#!/usr/bin/env bash
# usage: failures.sh QMP_CASES    Each mistake ends the job, and says why.
set -euo pipefail
program=$1

# usage: ends CODE PATTERN ARGUMENT...
ends() {
    local output status=0
    output=$("$program" "${@:3}" 2>&1) || status=$?
    [[ $status == "$1" && $output == *$2* ]] || { echo "${*:3} ended with $status, after: $output" && exit 1; }
}

ends 7 'QMP m0,n1@*: plain 1' print_and_abort
ends 7 ' info: 2' print_and_abort
ends 7 ' error: 3*error: gave up' print_and_abort
ends 1 'QMP_wait: *16 bytes' send_too_long
ends 1 'QMP_start: the handle is already started' start_twice
ends 1 "QMP_start: the message's address is NULL" no_address
ends 1 'QMP_declare_send_to: the node is 1, but the nodes are 0 to 0' no_such_node
ends 1 'QMP_declare_send_relative: the communicator has no logical topology' no_topology
COMM_TIMEOUT=0.1 ends 1 'QMP_wait: *rank 0' never_sent
ends 1 'the grid has 4 nodes, but the communicator has 1*-qmp-geom' -qmp-geom 2 2
ends 1 '-qmp-geom needs whole numbers, but is followed by "native"' -qmp-geom native
ends 1 '-qmp-job asks for 2 jobs along axis 0, which has 1 nodes' -qmp-job 2
COMM_QMP_PLAIN=2 ends 1 'COMM_QMP_PLAIN is "2"'
