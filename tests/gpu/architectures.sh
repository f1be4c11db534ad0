#!/usr/bin/env bash
# Usage: architectures.sh CMAKE
# Checks which GPU architectures the build chooses, given what nvcc lists and what the user has typed.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/choose.cmake" <<END
cmake_policy(VERSION 3.20)
include($root/cmake/CudaArchitectures.cmake)
comm_choose_architectures("sm_52\nsm_61\nsm_70\nsm_75\nsm_80\nsm_90\nsm_120\nsm_100\n" "\${WANTED}" chosen)
message("chose \${chosen}.")
END
cmake=$1

# expect WANTED TEXT
expect() {
    local output
    output=$("$cmake" -DWANTED="$1" -P "$work/choose.cmake" 2>&1 | tr -s ' \n' ' ') || true
    [[ $output == *"$2"* ]] || { echo "FAILED: \"$1\" gave $output" && exit 1; }
}

expect '' 'chose 70;75;80;90;100;120.'
for spelling in '80;90' '90;80;' '8.0 9.0' 'SM_80, sm_90'; do
    expect "$spelling" 'chose 80;90.'
done
expect '90a' 'chose 90a.'
expect '61' 'has "61", but this nvcc and latcomm take 70 75'
expect 'native' 'has "native"'
