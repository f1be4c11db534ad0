#!/usr/bin/env bash
# Usage: check.sh nvrtc PROGRAM                       compiles a user's kernel with NVRTC
#        check.sh bitcode FILE LLVM_DIRECTORY PTXAS   compares the bitcode's symbols with their list, and links a kernel
set -euo pipefail
export LC_ALL=C
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# No run on a host can show that these reach the GPU.
check_instructions() {
    local instruction
    for instruction in 'st\.release\.sys' 'ld\.acquire\.sys' '%globaltimer' 'bar\.warp\.sync' 'barrier\.red\.and' \
        'st[.a-z]*\.(v2\.[ub]64|v4\.[ub]32)'; do
        grep -Eq "$instruction" "$1" || { echo "The kernel's PTX has no $instruction" && exit 1; }
    done
}

if [[ $1 == nvrtc ]]; then
    for architecture in sm_80 sm_90; do
        "$2" "$here/user_kernel.cu" "$root/include" $architecture >"$scratch/user.ptx"
        check_instructions "$scratch/user.ptx"
    done
    exit
fi

bitcode=$2 llvm=$3 ptxas=$4 list=$root/src/device_window/bitcode/symbols.txt
if ! diff "$list" <(sed -nE 's/^LC_SCALAR_API.*[ *](comm_[a-z_]+)\(.*/\1/p' "$root/include/comm_device.cuh" | sort) ||
    ! diff "$list" <("$llvm/llvm-nm" --extern-only --format=posix "$bitcode" | awk '!/^llvm\./ { print $1 }' | sort); then
    echo "$list (<) and the header or the bitcode (>) differ."
    exit 1
fi
"$llvm/llvm-link" --suppress-warnings "$here/user_kernel.ll" "$bitcode" | "$llvm/opt" -O2 -o "$scratch/user.bc"
"$llvm/llc" -mcpu=sm_80 -mattr=+ptx70 "$scratch/user.bc" -o "$scratch/user.ptx"
check_instructions "$scratch/user.ptx"
if grep -Ew 'call(\.uni)?' "$scratch/user.ptx"; then
    echo "A call was not inlined, so its signature is not the one that generators know."
    exit 1
fi
for architecture in sm_80 sm_90; do
    "$ptxas" --warning-as-error --gpu-name $architecture "$scratch/user.ptx" -o "$scratch/user.cubin"
done
