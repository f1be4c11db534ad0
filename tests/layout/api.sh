#!/usr/bin/env bash
# Usage: api.sh             compares the public headers with the record, api.txt
#        api.sh --update    records additions, and refuses anything that would break a user's program
#        api.sh --rewrite   records the headers as they are; only for what no release has had
set -euo pipefail
export LC_ALL=C
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
record=$here/api.txt
mode=${1-}
if [[ $# -gt 1 || ! $mode =~ ^(|--update|--rewrite)$ ]]; then
    sed -n '2,4s/^# //p' "$0" >&2
    exit 2
fi
if ! command -v clang >/dev/null || ! command -v jq >/dev/null; then
    echo "this check needs clang and jq"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# All headers are read as C, and without MPI or CUDA. The kernels' PTX is valid only for their own target.
echo 'typedef int MPI_Comm;' >"$work/mpi.h"
flags=(-std=gnu11 -w -I"$root/include" -I"$root/compat/qmp" -I"$work")
(cd "$root/include" && find . -name '*.h' | sort && echo qmp.h) | sed 's/.*/#include <&>/' >"$work/host.h"
(cd "$root/include" && echo stdbool.h && find . -name '*.cuh' | sort) | sed 's/.*/#include <&>/' >"$work/device.h"

# read_headers FILE FLAG...
read_headers() {
    clang "${flags[@]}" "${@:2}" -x c -fsyntax-only -Xclang -ast-dump=json "$1" | jq -r -f "$here/api.jq" >>"$work/facts.h"
    clang "${flags[@]}" "${@:2}" -x c -E -dM "$1" | sort | sed -nE '/^#define (COMM_VERSION_|COMM_API |\w+ *$)/d
        s/^#define ((COMM|QMP)_\w+) ?(.+)/macro\t\1\t\3/p' >>"$work/macros"
}

read_headers "$work/host.h"
read_headers "$work/device.h" --target=nvptx64 -ffreestanding -D__device__= -Duint4=int
clang "${flags[@]}" -x c -o "$work/describe" - <<'END'
#include "host.h"
#include <stdio.h>
#define CONSTANT(name, type) printf("constant\t" #name "\t%lld\t" type "\n", (long long)name)
#define STRUCT(type) printf("struct\t" #type "\tbytes %zu\taligned %zu\n", sizeof(type), _Alignof(type))
#define MEMBER(type, name, spelling) \
    printf("member\t" #type "." #name "\tat %zu\tbytes %zu\t" spelling "\n", offsetof(type, name), sizeof ((type *)0)->name)
int main(void)
{
#include "facts.h"
}
END
"$work/describe" | cat - "$work/macros" | awk '!seen[$0]++' >"$work/today"

# Against itself, a description can still break the rules for structs that state their size.
if [[ $mode == --rewrite ]]; then cp "$work/today" "$work/before"; else cp "$record" "$work/before"; fi
differences=$(awk -f "$here/api.awk" "$work/before" "$work/today")
[[ ! $differences ]] || echo "$differences"
if [[ $differences == *BROKEN:* ]]; then
    echo "This breaks the promise in docs/compatibility.md."
    exit 1
elif [[ $mode ]]; then
    cp "$work/today" "$record"
elif [[ $differences ]]; then
    echo "The API has grown. If that is meant, run tests/layout/api.sh --update"
    exit 1
fi
