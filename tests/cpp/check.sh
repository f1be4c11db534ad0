#!/usr/bin/env bash
# Usage: check.sh CHECK
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/../install/common.sh"
cp -r "$root"/tests/cpp/{user,*.cpp} .
warnings=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Werror)

# run_case NAME RANKS [VARIABLE=VALUE...] leaves the standard error in `errors`, and returns the exit code.
run_case() {
    # shellcheck disable=SC2086 # the launcher is a command with its flags
    env COMM_RANKS="$2" "${@:3}" timeout 100 ${LAUNCHER:+$LAUNCHER $2} build/cases "$1" >output 2>errors
}

# Any line in the log, such as one about handles that are still alive, is a failure.
passes() {
    if ! run_case "$@" || ! grep -qx passed output || grep -q 'latcomm\|still alive' errors; then
        fail "$* failed: $(cat output errors)"
    fi
}

# fails_with SENTENCE NAME RANKS [VARIABLE=VALUE...]
fails_with() {
    local code=0
    run_case "${@:2}" || code=$?
    ((code != 0 && code != 124)) || fail "${*:2} ended with code $code"
    [[ $(grep -c "$1" errors) == 1 ]] || fail "${*:2} didn't say \"$1\" once: $(<errors)"
    ! grep Sanitizer errors || fail "$(<errors)"
}

check_cases() {
    local sanitize=${SANITIZE:+-fsanitize=$SANITIZE -fno-sanitize-recover=all -g1}
    make_project user build -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_FLAGS="${warnings[*]} $sanitize"
    passes all 2
    passes all 3 COMM_SHM=0
    [[ $LAUNCHER ]] || { passes all 1 && passes all 4 COMM_RANKS_PER_HOST=2 COMM_VERIFY=1; }
    fails_with 'rank 1: exception: the solver diverged' throws 2
    fails_with 'rank 1: exception: the solver diverged' throws 2 COMM_SHM=0
    local processes=2
    [[ $LAUNCHER ]] || processes=1
    passes statics $processes
    [[ $BACKEND == mpi ]] || return 0
    passes adopts 2
    passes adopts 2 COMM_SHM=0
    fails_with 'caught: the solver diverged' throws_in_main 2
}

# Both compilers take the headers and every call without a warning, and designated initializers work.
check_compilers() {
    local compiler
    if ! command -v g++ >/dev/null || ! command -v clang++ >/dev/null; then
        echo "this check needs g++ and clang++"
        exit 77
    fi
    for compiler in g++ clang++; do
        [[ $CXX == */"$compiler" ]] || $compiler -std=c++17 "${warnings[@]}" -I"$prefix/include" -fsyntax-only user/*.cpp
        $compiler -std=c++20 -Wall -Wextra -Wno-missing-field-initializers -Werror -I"$prefix/include" designated.cpp \
            -L"$libdir" -Wl,-rpath,"$libdir" -llatcomm -o designated
        expect 'sums 4 4' ./designated
    done
}

# Prints a function's instructions up to its return, without their operands. Those for failures come after it.
instructions() {
    objdump --disassemble="$1" --no-show-raw-insn hot_path.o |
        awk '$1 ~ /^[0-9a-f]+:$/ && !returned { print $2; returned = $2 ~ /^ret/ }'
}

check_hot_path() {
    local loop in_c in_cpp
    "$CXX" -std=c++17 -O2 "${warnings[@]}" -I"$prefix/include" -c hot_path.cpp
    for loop in halo messages sums; do
        in_c=$(instructions "${loop}_in_c" | wc -l)
        in_cpp=$(instructions "${loop}_in_cpp" | wc -l)
        echo "$loop: $in_c instructions in C, $in_cpp in C++"
        ((in_c > 0 && in_cpp > 0 && in_cpp <= in_c)) ||
            fail "$(diff <(instructions "${loop}_in_c") <(instructions "${loop}_in_cpp"))"
    done
}

# Each line of misuse.cpp that ends in a comment must draw an error with that text.
check_misuse() {
    local text
    ! "$CXX" -std=c++17 -I"$prefix/include" -fsyntax-only misuse.cpp 2>errors || fail "misuse.cpp compiled"
    while read -r text; do
        grep -q "error: .*$text" errors || fail "no error said \"$text\": $(grep error: errors)"
    done < <(sed -n 's|.*; */\* \(.*\) \*/$|\1|p' misuse.cpp)
}

libdir=$(dirname "$(find "$prefix" -name liblatcomm.so)")
"check_${1//-/_}"
