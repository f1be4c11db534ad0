#!/usr/bin/env bash
# usage: install.sh BUILD    Installs the component qmp, moves it, and builds a program in each way that codes do.
# shellcheck disable=SC2046,SC2086 # flags and the launcher are several words
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "$1" && exit 1
}

runs() {
    [[ $(${LAUNCHER:+$LAUNCHER 2} "$1") == *": $([[ $LAUNCHER ]] && echo 2 || echo 1) nodes"* ]] || fail "$1 failed"
}

cmake --install "$1/compat/qmp" --prefix plain
[[ ! -e plain ]] || fail "a plain install brings QMP"
cmake --install "$1" --component qmp --prefix first
mv first qmp
diff <(cd qmp && find . -type f | LC_ALL=C sort) - <<'END'
./bin/qmp-config
./include/qmp.h
./lib/cmake/QMP/QMPConfig.cmake
./lib/cmake/QMP/QMPConfigVersion.cmake
./lib/libqmp.a
./lib/libqmp.so
END

grep -oP '^[a-zA-Z].*\b\KQMP_\w+(?=\()' qmp/include/qmp.h | sort >declared
diff declared <(nm -D --defined-only qmp/lib/libqmp.so | awk '{ print $3 }' | sort)
diff declared <(nm -g --defined-only qmp/lib/libqmp.a | awk 'NF == 3 { print $3 }' | sort)
! readelf -d qmp/lib/libqmp.so | grep 'NEEDED.*latcomm' || fail "libqmp.so needs latcomm"
while read -r name; do
    [[ $name =~ (sum|min|max|xor)_ ]] && pattern="(${name#QMP_},|(${name#QMP_comm_}," || pattern="$name"
    grep -qwF -e "$name" "$here"/*.c || grep -qF -e "${pattern%|*}" -e "${pattern#*|}" "$here"/*.c ||
        fail "no test calls $name"
done <declared

config=qmp/bin/qmp-config
[[ $($config --version) == 2.5.3 && $($config --prefix) == "$(readlink -f qmp)" ]] || fail "qmp-config is wrong"
! $config --nonsense 2>/dev/null || fail "qmp-config takes any option"
c++ -Wall -Wextra -Werror -c $($config --cflags) "$here/user/user.cpp"
$($config --cc) user.o $($config --ldflags --libs) -o shared
runs ./shared
$($config --cc) user.o qmp/lib/libqmp.a $($config --libs | sed 's/-lqmp//') -o static
runs ./static
cmake -S "$here/user" -B build -DCMAKE_PREFIX_PATH="$work/qmp" >/dev/null
cmake --build build >/dev/null
runs build/user
