#!/usr/bin/env bash
# two_hosts.sh CONFORMANCE LATTICE LATCOMM: jobs on two hosts that only a TCP link joins.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
conformance=$1 lattice=$2 latcomm=$3
export MPIEXEC=${LAUNCHER%% *}
unset OMPI_MCA_btl # the other tests run with TCP switched off
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

on_two_hosts() {
    "$here/../../scripts/two-hosts" "$@" </dev/null
}

on_two_hosts --ranks-per-host 2 "$latcomm" check | tee "$scratch/check"
grep -Eq '^0 +host0 +2 ' "$scratch/check"
grep -Eq '^1 +host1 +2 ' "$scratch/check"
grep -q 'the peer is on another host' "$scratch/check"
on_two_hosts --ranks-per-host 2 env REAL_RANKS_PER_HOST=2 "$conformance" --ranks 4
on_two_hosts --ranks-per-host 2 env COMM_PROGRESS=1 "$lattice" pion --random 7 --dims 4,3,2,5 --kappa 0.08 \
    --grid 2,1,1,2 >"$scratch/pion"
cmp "$scratch/pion" "$here/../lattice/expected/pion.txt"
on_two_hosts --rate 10gbit "$latcomm" bench --quick net_{halo,halo_tuned,message,allreduce,exact,overlap} >"$scratch/bench"
[[ $(grep -c '^ratio net_' "$scratch/bench") == 7 ]]
on_two_hosts --ranks-per-host 4 "$latcomm" bench --quick net_merged | grep '^ratio net_merged '
