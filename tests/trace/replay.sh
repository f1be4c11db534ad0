#!/bin/sh
# latcomm replay, on written traces.
# shellcheck source=tests/trace/common.sh
. "$(dirname "$0")/common.sh"
all=$here/every_action.txt

replays() {
    exits 0 on 2 "$latcomm" replay --csv "$@"
}

# rejects PATTERN LINE...: names the place, and runs nothing.
rejects() {
    pattern=$1
    shift
    printf '%s\n' '0 sleep 1000' '1 init' "$@" >bad
    exits 1 on 2 "$latcomm" replay bad
    prints err "bad:$pattern"
    has_lines 0 total
}

replays "$all"
has_lines 30 .
prints out '^total,50,'
cut -d, -f1,2 out >expected

# One file for each rank, as an editor on Windows leaves them.
mkdir "sub dir"
for rank in 0 1; do
    { printf '\357\273\277\r\n' && grep "^$rank" "$all" | tr '[:lower:] ' '[:upper:]\t' | sed 's/$/ # note\r/'; } >"sub dir/r $rank"
done
printf '# ranks\r\nr 0 \r\n\r\nr 1' >"sub dir/list"
replays "sub dir/list"
cut -d, -f1,2 out | cmp -s - expected || fail "the list of files gives other counts"

rejects '4: there is no action .iscan.' '' '0 iscan 1 1'
if [ "${LAUNCHER-}" ]; then
    exits 1 on 1 "$latcomm" replay "$all"
    prints err 'has 2 ranks, but 1 were launched'
    exit 0
fi
rejects '3: .*wildcard \(MPI_ANY_SOURCE.* MPI_PROC_NULL' '0 recv -333 0 8'
rejects '3: .*wildcard \(MPI_ANY_SOURCE' '0 recv -555 0 8'
rejects '3: .*wildcard \(MPI_ANY_TAG' '0 irecv 1 -444 8'
rejects "3: the size of send is '1.5'" '0 send 1 0 1.5'
rejects "3: the size of bcast is '1e30'" '0 bcast 1e30'
rejects "3: the destination of send is '2'" '0 send 2 0 8'
rejects "3: the root of bcast is '2'" '0 bcast 8 2'
rejects '3: bcast has a derived datatype' '0 bcast 1 0 -1'
rejects '3: gatherv takes 3 to 6 arguments, but has 2' '0 gatherv 1 1'
rejects "3: compute has 'nan' flops" '0 compute nan'
rejects '3: expected a rank' 'barrier'
rejects '3: no isend or irecv' '0 wait 0 1 0'
rejects '3: this receive has no match' '0 recv 1 5 8'
rejects '4: this receive, or an earlier one from rank 0, has no match' '0 send 1 0 8' '1 recv 0 4093 8'
rejects ' an action of 1e\+24 flops would take over' '0 compute 1e24'
rejects ' its buffers need 2.2e\+12 bytes' '0 send 1 0 1099511627776' '1 recv 0 0 -1'
rejects ' its buffers need 6e\+12 bytes' '0 allgather 1e12 1e12' '1 allgather 1e12 1e12'
rejects ' its buffers need 3e\+12 bytes' '0 send 1 0 1e12' '0 send 1 1 1e12' '1 irecv 0 0 1e12' '1 irecv 0 1 1e12'
rejects "4: this exscan .*doesn't match the scan" '0 scan 8 0' '1 exscan 8 0'
rejects '3: rank 1 takes no part in this barrier' '0 barrier'
rejects "4: this bcast \\(9 bytes.*doesn't match .*bad:3" '0 bcast 8' '1 bcast 9'

printf '0 send 1 0 9\n1 recv 0 0 8\n' >short
exits 1 "$latcomm" replay short
prints err 'short:2: .*8 bytes'
printf 'sub dir/r 1\nsub dir/r 0\n' >swapped
exits 1 "$latcomm" replay swapped
prints err 'r 1:2: the line is of rank 1'
: >empty
exits 1 "$latcomm" replay empty
prints err 'empty'
refuses 'flops' replay --flops 0 "$all"

# One double to rank 1, as SimGrid writes it. Under another name, the first line has two counts and the root 0.
printf '0 gather 1 1 0 0\n1 gather 1 1 1 0 0\n' >1700000000.5_rank-1.txt
replays 1700000000.5_rank-1.txt
printf '0 gather 1 1 0 0\n1 gather 1 1 0 0\n' >typed
replays typed

printf '0 compute 2e4\n' >slow
exits 0 "$latcomm" replay slow --flops 1e6 --csv
awk -F, '$1 == "compute" { found = $3 >= 0.02 } END { exit !found }' out || fail "--flops has no effect"

# Sends that are all made before any receive.
awk 'BEGIN { for (i = 0; i < 6000; i++) print i % 2, (i < 3000 ? "send" : "recv"), 1 - i % 2, 0, 7e4 }' >ahead
replays ahead

# A scan on five ranks: the first sends in each of three rounds, and the last in none.
for rank in 0 1 2 3 4; do echo "$rank scan 100 0"; done >scan
exits 0 env COMM_TRACE=scanned "$latcomm" replay scan
[ "$(grep -c ' isend .* 100$' scanned/rank-0.txt) $(grep -c ' isend .* 100$' scanned/rank-4.txt)" = "3 0" ] ||
    fail "the scan sent other messages"

# All buffers are in memory before the first action: 16 MB to send, two such receives, and a broadcast's on each rank.
printf '%s\n' '0 sleep 100' '1 sleep 100' '0 send 1 0 16e6' '0 send 1 1 16e6' '1 irecv 0 0 16e6' '1 irecv 0 1 -1' \
    '1 waitall' '0 bcast 16e6' '1 bcast 16e6' >large
"$latcomm" replay large &
for _ in $(seq 400); do
    resident=$(awk '$1 == "VmRSS:" { print $2 * 1024 }' /proc/$!/status)
    [ "$resident" -lt 80000000 ] || break
    sleep 0.05
done
kill $!
[ "$resident" -ge 80000000 ] || fail "only $resident bytes were touched beforehand"
