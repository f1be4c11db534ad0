#!/usr/bin/env bash
# Usage: check.sh CHECK. Uses the installed Python package as a user would, in a directory outside the checkout.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/../install/common.sh"
export PYTHONPATH=$prefix/$PACKAGES PYTHONDONTWRITEBYTECODE=1
read -ra launcher <<<"${LAUNCHER-}"

# on RANKS ARGUMENT... runs Python on so many threads or processes.
on() {
    COMM_RANKS=$1 ${launcher:+"${launcher[@]}" "$1"} "$PYTHON" "${@:2}"
}

expect_heat() {
    local ranks output
    for ranks; do
        output=$(on "$ranks" "$prefix/share/doc/latcomm/examples/heat.py")
        [[ $output == "$heat_result" ]] || fail "heat.py on $ranks ranks printed \"$output\" instead of \"$heat_result\""
    done
}

check_pytest() {
    local pytest=(-m pytest -q -rs --timeout 100 -W error -p no:cacheprovider tests)
    cp -r "$root/tests/python" tests
    export STANDIN_GPUS=2
    if [[ $BACKEND == single ]]; then
        "$PYTHON" "${pytest[@]}"
    else
        "$PYTHON" "${pytest[@]}" -k test_lifecycle
        # After a failure the ranks would be out of step.
        LAUNCHED=1 on 2 "${pytest[@]}" --exitfirst
    fi
}

check_programs() {
    if [[ $BACKEND == single ]]; then expect_heat 1 2 3 7 16; else expect_heat 1 3; fi
    on 2 -m latcomm.bench --rounds 1 --count 3 | grep '8^4'
    if [[ $BACKEND == single ]]; then # the manual's examples
        awk '/^```/ { inside = $0 == "```python"; next } inside' "$prefix/share/doc/latcomm/docs/python.md" >test_manual.py
        "$PYTHON" -m pytest -q --timeout 100 -W error -p no:cacheprovider test_manual.py
    fi
}

# The two builds have the same relative paths, so that ccache serves the second.
check_pip() {
    local pip=("$PYTHON" -m pip --quiet --disable-pip-version-check --no-cache-dir)
    local offline=(--no-build-isolation --no-index --no-deps)
    export CMAKE_ARGS='-DCOMM_CUDA=OFF -DCMAKE_C_FLAGS_RELEASE=-O0' CCACHE_BASEDIR=$work TMPDIR=$work
    unset PYTHONPATH
    mkdir repository
    cp -r "$root"/{CMakeLists.txt,LICENSE,MANIFEST.in,README.md,pyproject.toml,setup.py} repository
    cp -r "$root"/{bindings,cmake,docs,examples,include,src} repository
    git -C repository init --quiet --initial-branch main
    git -C repository add --all
    git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm Snapshot
    "${pip[@]}" install "${offline[@]}" --target from-git "git+file://$work/repository"

    # The wheel is built from the source archive, which must therefore be complete.
    (cd repository && "$PYTHON" -c 'from setuptools import build_meta; build_meta.build_sdist("..")' &>../log) ||
        fail "$(tail log)"
    "${pip[@]}" wheel "${offline[@]}" latcomm-*.tar.gz
    "${pip[@]}" install "${offline[@]}" --target from-wheel latcomm-*-abi3-*.whl
    rm -rf repository

    local target version
    version=$("$prefix/bin/latcomm" --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+')
    for target in from-git from-wheel; do
        [[ -e $target/latcomm/py.typed && -e $target/latcomm/_native.pyi ]] || fail "$target isn't typed"
        [[ -d $target/latcomm-$version.dist-info ]] || fail "$target doesn't have the version $version"
        PYTHONPATH=$work/$target expect_heat 4
    done
}

"check_$1"
