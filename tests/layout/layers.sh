#!/usr/bin/env bash
# Checks that includes point one way, and that only the backends see MPI and QMP.
set -euo pipefail
cd "$(dirname "$0")/../.."

# What the files under each directory of src/ may include from the others.
declare -A below=(
    [shm]=''
    [core]='shm'
    [device]='core'
    [collective]='device core'
    [grid]='collective device core'
    [trace]='core'
    [lifecycle]='grid collective trace device core shm'
)

failed=0
refuse() {
    echo "$file includes $header, but $1"
    failed=1
}

while read -r file header; do
    layer=${file#src/}
    layer=${layer%%/*}
    case $header in
    mpi.h | qmp.h)
        [[ $file != compat/qmp/* || $header != qmp.h ]] || continue # its own
        # The benchmark times latcomm against plain MPI and QMP.
        [[ $file == src/backend_"${header%.h}".c || $file == include/comm_$header || $file == tools/bench/* ]] ||
            refuse "only its backend may"
        ;;
    comm_mpi.h | comm_qmp.h)
        [[ $file == src/backend_${header:5:3}.[ch] || $file == tools/* || $file == compat/qmp/native_mpi.c ]] ||
            refuse "only its backend may"
        ;;
    ../*src/*) refuse "it may see only the public headers" ;;
    */*)
        target=${header#../}
        target=${target%%/*}
        if [[ ! -e src/${header#../} || $target == "$layer" || $file == src/backend_* ]]; then
            continue
        elif [[ $file != src/* ]]; then
            refuse "it may see only the public headers"
        elif [[ " ${below[$layer]-} " != *" $target "* ]]; then
            refuse "$target is not below $layer"
        fi
        ;;
    esac
done < <(grep -rE '^\s*#\s*include' include src tools examples compat | sed -E 's/:[^<"]*[<"]([^>"]*).*/ \1/')
exit $failed
