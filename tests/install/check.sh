#!/usr/bin/env bash
# Usage: check.sh CHECK BUILD_DIR. Uses latcomm as a user would, in a directory outside the checkout.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"
build=$2
cp -r "$root/tests/install/user" .
cp "$root/examples/first.c" user

# Where there is an nvcc, the default is to compile every kernel for every GPU that it knows.
one_gpu=-DCOMM_CUDA_ARCHITECTURES=90

links_dynamically() {
    [[ $(readelf --dynamic "$1") == *liblatcomm.so* ]]
}

# expect_both OUTPUT DIRECTORY checks the programs `static` and `shared` in that directory.
expect_both() {
    expect "$1" "$2/static"
    expect "$1" "$2/shared"
    links_dynamically "$2/shared" || fail "$2/shared doesn't use the shared library"
    ! links_dynamically "$2/static" || fail "$2/static uses the shared library"
}

# Builds the installed examples as the manual says. On seven ranks the blocks are uneven, and thinner than the halo.
expect_examples() {
    local ranks staggered_result counts=(2 3 4 6 7 16)
    [[ ! ${LAUNCHER:-} ]] || counts=(2)
    make_project prefix/share/doc/latcomm/examples examples -DCMAKE_PREFIX_PATH="$work/prefix" \
        -DCMAKE_C_FLAGS='-std=c11 -O2 -Wall -Wextra -Wpedantic -Wshadow -Werror' \
        -DCMAKE_CXX_FLAGS='-O1 -Wall -Wextra -Wpedantic -Wshadow -Werror'
    staggered_result=$(launch examples/staggered 1)
    [[ $staggered_result == *'plane wave 3.9613346379'* ]] || fail "staggered printed \"$staggered_result\""
    for ranks in "${counts[@]}"; do
        expect "$first_result" examples/first "$ranks"
        expect "$heat_result" examples/heat "$ranks"
        [[ ! -d prefix/include/latcomm_fortran ]] || expect "$heat_result" examples/heat_fortran "$ranks"
        expect "$heat_result" examples/heat_cpp "$ranks"
        expect "$staggered_result" examples/staggered "$ranks"
    done
    ctest --test-dir examples --no-tests=error --output-on-failure

    # A user who has only a C compiler.
    [[ ! ${LAUNCHER:-} ]] || return 0
    CXX=false FC=false make_project prefix/share/doc/latcomm/examples c_only -DCMAKE_PREFIX_PATH="$work/prefix" \
        -DBUILD_TESTING=OFF
    [[ -x c_only/heat && ! -e c_only/heat_cpp ]] || fail "without a C++ compiler, the wrong examples were built"
}

# The installed manual's links to examples and headers must lead somewhere.
expect_links() {
    local link
    while read -r link; do
        [[ -e prefix/share/doc/latcomm/docs/$link ]] || fail "the installed manual has a dead link to $link"
    done < <(grep -rohP '\]\(\K\.\./(examples|include)/[^)#]*' prefix/share/doc/latcomm/docs)
}

check_package() {
    cpack --config "$build/CPackConfig.cmake" -B "$work/packed"
    mkdir prefix
    tar -xf packed/latcomm-*.tar.gz -C prefix --strip-components 1
    cmake --install "$build" --prefix "$work/installed"
    diff <(cd prefix && find . | sort) <(cd installed && find . | sort)
    rm -r packed installed
    ! grep -rIlF "$root" prefix || fail "these files name the checkout"
    [[ -x prefix/bin/latcomm && -x prefix/bin/lattice ]] || fail "a command is missing"
    expect_links
    expect_examples

    make_project user c -DLANGUAGE=C -DCMAKE_PREFIX_PATH="$work/prefix"
    expect_both "$first_result" c
    make_project user cxx -DLANGUAGE=CXX -DCMAKE_PREFIX_PATH="$work/prefix"
    expect_both 'sum 4' cxx

    local flags libdir
    PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name latcomm.pc)")
    export PKG_CONFIG_PATH
    libdir=$(pkg-config --variable libdir latcomm)
    mkdir plain
    read -ra flags < <(pkg-config --cflags --libs latcomm)
    "$CC" -std=c11 user/first.c "${flags[@]}" -Wl,-rpath,"$libdir" -o plain/shared
    read -ra flags < <(pkg-config --static --cflags --libs latcomm)
    "$CC" -std=c11 user/first.c "${flags[@]/#-llatcomm/-l:liblatcomm.a}" -o plain/static
    expect_both "$first_result" plain
}

check_fetchcontent() {
    mkdir repository
    cp -r "$root"/{CMakeLists.txt,LICENSE,README.md,cmake,docs,examples,include,src,tests,tools} repository
    git -C repository init --quiet --initial-branch main
    git -C repository add --all
    git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm Snapshot
    make_project user fetched -DLANGUAGE=C -DURL="file://$work/repository" -DCMAKE_C_FLAGS=-ffast-math \
        "$one_gpu"
    ! grep CRITERION fetched/CMakeCache.txt || fail "an embedded latcomm looked for Criterion"
    grep -qx 'CMAKE_BUILD_TYPE:STRING=' fetched/CMakeCache.txt || fail "latcomm changed the user's build type"
    expect 'sum 200, max 7ff8000000000000' fetched/fast_math
    expect_both "$first_result" fetched
}

check_without_tests() {
    PKG_CONFIG_LIBDIR=$work make_project "$root" bare -DBUILD_TESTING=OFF -DCOMM_WERROR="$COMM_WERROR" "$one_gpu"
    ! grep -E 'CRITERION|MPFR' bare/CMakeCache.txt || fail "a build without tests looked for their libraries"
    expect "$first_result" bare/bin/first
}

check_unknown_backend() {
    ! cmake -S "$root" -B unknown -DCOMM_BACKEND=pvm 2>errors || fail "the backend pvm was accepted"
    grep 'pvm.*single, mpi or qmp' errors
}

"check_${1//-/_}"
