#!/usr/bin/env bash
# other_mpi.sh LATCOMM: the MPICH build, in a process that has loaded Open MPI first.
library=$(PATH=$PATH:/sbin ldconfig -p | sed -n 's/^\s*libmpi\.so\.40 .*=> //p' | head -n 1)
if [[ ! $library ]]; then
    echo "Open MPI isn't installed"
    exit 77
fi
output=$(LD_PRELOAD=$library "$1" check 2>&1)
code=$?
echo "$output"
[[ $code == 1 && $output == *"built with MPICH"*"has loaded Open MPI"* ]]
