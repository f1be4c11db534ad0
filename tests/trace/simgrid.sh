#!/bin/sh
# Recordings replay in SimGrid, and its traces here. Arguments: latcomm, traced, lattice.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"
needs smpirun

for ranks in 4 5; do
    exits 0 on $ranks env COMM_TRACE=all$ranks "$2"
    simgrid_replays $ranks all$ranks/trace.txt
done
for flag in --grid=1,1,2,2 --pipelined --split=1,1,1,2; do
    exits 0 on 4 env COMM_TRACE="pion${flag%=*}" "$3" pion --random 1 --dims 4,4,4,8 --kappa 0.1 --tolerance 1e-2 $flag
    grep -q ' isend ' "pion${flag%=*}/rank-3.txt" || fail "the recording has no messages"
    simgrid_replays 4 "pion${flag%=*}/trace.txt"
    exits 0 on 4 "$latcomm" replay "pion${flag%=*}/trace.txt"
done

cp "$here/mpi_program.smpi" program.c
exits 0 smpicc program.c -o program
exits 0 smpirun -np 3 -platform "$here/cluster.xml" -trace-ti -trace-file theirs ./program
exits 0 on 3 "$latcomm" replay theirs
prints out '^bcast +174 '
has_lines 16 '^(sendRecv|recv|irecv|barrier|(ex)?scan|(all)?reduce|(all)?gatherv?|scatterv?|alltoallv|reducescatter) +3 '
