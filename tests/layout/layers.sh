#!/usr/bin/env bash
# layers.sh OBJECT_DIRECTORY LAYER...: checks that includes and symbols point only down the layers, which are given from
# the top. The files directly in src/ are above them all. Only the backends may see MPI and QMP.
set -euo pipefail
objects=$(realpath "$1")
cd "$(dirname "$0")/../.."

declare -A depth=([.]=0)
for layer in "${@:2}"; do depth[$layer]=${#depth[@]}; done
# It has no code of its own: its headers are compiled into the kernels and into the host's copy loops.
depth[kernel]=${#depth[@]}

failed=0
refuse() {
    echo "$1"
    failed=1
}

# check_use FILE OTHER_FILE WHAT: both are relative to src/.
check_use() {
    local user used
    user=./$1 used=./$2
    user=${user%/*} used=${used%/*}
    user=${user#./} used=${used#./}
    if [[ ! ${depth[$user]-} || ! ${depth[$used]-} ]]; then
        refuse "src/sources.cmake lists no layer for $1 or $2"
    elif ((${depth[$used]} < ${depth[$user]})); then
        refuse "src/$1 uses $3, but $used is above $user"
    fi
}

while read -r file header; do
    case $header in
    mpi.h | qmp.h | comm_mpi.h | comm_qmp.h)
        native=${header#comm_}
        # The benchmark times plain MPI and QMP, and libqmp implements qmp.h and hands out MPI's communicators.
        [[ $file == src/backend_"${native%.h}"*.[ch] || $file == include/comm_"$native"* ||
            $file == tools/bench/* || $file == compat/qmp/* ]] ||
            refuse "$file includes $header, but only its backend may"
        ;;
    *)
        if [[ $file == src/* && -e src/$header ]]; then
            check_use "${file#src/}" "$header" "$header"
        elif [[ $header == *src/* || ($header == */* && -e src/$header) ]]; then
            refuse "$file includes $header, but it may see only the public headers"
        fi
        ;;
    esac
done < <(grep -rE '^\s*#\s*include' include src tools examples compat | sed -E 's/:[^<"]*[<"]([^>"]*).*/ \1/')

# An object whose source has gone may be left from an earlier build.
mapfile -t files < <(cd "$objects" && find . -name '*.o' -printf '%P\n' | while read -r object; do
    [[ ! -e $OLDPWD/src/${object%.o} ]] || echo "$object"
done)
uses=0
while read -r user used symbol; do
    check_use "$user" "$used" "$symbol"
    uses=$((uses + 1))
done < <(cd "$objects" && nm --extern-only --portability --print-file-name "${files[@]}" | awk '
    { sub(/\.o:$/, "", $1) }
    $3 == "U" { needs[$1 " " $2] = 1; next }
    { home[$2] = $1 }
    END { for (need in needs) { split(need, part, " "); if (part[2] in home) print part[1], home[part[2]], part[2] } }')
((uses > 100)) || refuse "$objects holds only $uses uses of symbols"

for layer in "${@:2}"; do
    lines=$(find "src/$layer" -maxdepth 1 -type f -exec cat {} + | wc -l)
    ((lines <= 3600)) || refuse "src/$layer has $lines lines, which is more than one job"
done
exit $failed
