#!/usr/bin/env bash
# Usage: kernels.sh NVCC OLDEST NEWEST
# Reads from the compiler's output what a GPU would show as speed: registers, spills, and the widths of stores.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
nvcc=("$1" -std=c++17 -O3 --fmad=false -I"$root/include" -I"$root/src" -I"$root/src/kernel")

fail() {
    echo "FAILED: $*"
    exit 1
}

for source in $(cd "$root/src" && find . -name '*_kernel.cu'); do
    name=$(basename "$source" .cu)
    "${nvcc[@]}" -arch=sm_90 -ptx "$root/src/$source" -o "$work/$name.ptx"
    "$(dirname "$1")/ptxas" -arch=sm_90 -v "$work/$name.ptx" -o "$work/$name.cubin" 2>>"$work/report"
done

# resources KERNEL MOST_REGISTERS MOST_STACK_BYTES. With 64 registers, four blocks of 256 threads fit on a processor.
resources() {
    local report registers stack
    report=$(grep -A 3 "Compiling entry function '[^']*$1_entry" "$work/report") || fail "there is no $1"
    registers=$(sed -nE 's/.*Used ([0-9]+) registers.*/\1/p' <<<"$report")
    stack=$(sed -nE 's/^ *([0-9]+) bytes stack frame.*/\1/p' <<<"$report")
    echo "$1: $registers registers, $stack bytes of stack"
    ((registers <= $2 && stack <= $3)) || fail "$1 may have $2 registers and $3 bytes of stack"
}

resources lc_copy_kernel 64 0
resources lc_step_kernel 64 0
resources lc_converting_step_kernel 80 16 # three blocks; the stack holds only stores that nothing reads
resources lc_looping_step_kernel 80 0 # one block on a processor, which leaves two thirds of the registers free
resources lc_adder_kernel 64 0
resources lc_post_kernel 64 0
resources lc_combine_kernel 64 136 # the open subtrees of a sum
! grep -E ' [1-9][0-9]* bytes spill' "$work/report" || fail "a kernel spills registers"

# body FILE KERNEL
body() {
    sed -n "/\.entry .*$2_entry/,/^}/p" "$work/$1.ptx"
}

wide_store='^\s*st(\.global)?\.v4\.[bu]32'
(($(body box_kernel lc_step_kernel | grep -cE "$wide_store") >= 4)) || fail "copies don't store 16 bytes, four at a time"
# An encoded tile leaves shared memory in wide loads, each followed by a wide store.
body box_kernel lc_converting_step_kernel | grep -A 6 -E 'ld\.shared\.v4\.[bu]32' | grep -E "$wide_store" >/dev/null ||
    fail "the 16-bit format isn't stored 16 bytes at a time"
! grep -E 'atom(\.shared)?\.(cas|add\.u64|or\.b64)' "$work/adder_kernel.ptx" ||
    fail "the adder has an atomic that shared memory would run as a loop"

for architecture in "$2" "$3"; do
    "${nvcc[@]}" -arch="sm_$architecture" -cubin "$root/src/device/copy_kernel.cu" -o "$work/copy.cubin"
done
