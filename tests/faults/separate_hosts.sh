#!/usr/bin/env bash
# separate_hosts.sh CONFORMANCE LATTICE LATCOMM: four MPI ranks on two hosts, each with a name and a /dev/shm of its own.
# MPI itself shares no memory, and talks TCP on the loopback interface alone.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

if [[ $1 == --rank ]]; then
    host=$((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} / 2))
    # shellcheck disable=SC2016 # the inner shell expands these
    exec unshare --mount --uts sh -ec 'mount --bind "$0" /dev/shm; echo "${0##*/}" >/proc/sys/kernel/hostname; exec "$@"' \
        "$2/node$host" "${@:3}"
fi

if [[ $1 != --inside ]]; then
    if ! unshare --mount --uts sh -c 'echo node >/proc/sys/kernel/hostname' 2>/dev/null; then
        echo "this machine doesn't allow private mounts and host names"
        exit 77
    fi
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    unshare --mount "$0" --inside "$scratch" "$@"
    exit
fi

scratch=$2 conformance=$3 lattice=$4 latcomm=$5
read -ra launcher <<<"${LAUNCHER:?}"
for host in node0 node1; do
    mkdir "$scratch/$host"
    mount -t tmpfs tmpfs "$scratch/$host"
done
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
export PMIX_MCA_gds=hash

on_two_hosts() {
    "${launcher[@]}" 4 "$0" --rank "$scratch" "$@" </dev/null
}

on_two_hosts "$latcomm" check | tee "$scratch/check"
grep -Eq '^0 +node0 +2 ' "$scratch/check"
grep -Eq '^1 +node1 +2 ' "$scratch/check"
grep -q 'the peer is on another host' "$scratch/check"
REAL_RANKS_PER_HOST=2 on_two_hosts "$conformance" --ranks 4
on_two_hosts "$lattice" pion --random 7 --dims 4,3,2,5 --kappa 0.08 --grid 2,1,1,2 >"$scratch/pion"
cmp "$scratch/pion" "$here/../lattice/expected/pion.txt"
