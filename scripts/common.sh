# shellcheck shell=bash
# Shared by the scripts beside this file. Sourcing it changes to the top of the checkout.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
jobs=$(nproc)

# The arguments after the first are header files.
compiles() {
    local header
    for header in "${@:2}"; do echo "#include <$header>"; done | $1 -E -x c - &>/dev/null
}

clang_has_sanitizers() {
    echo 'int main(void) { return 0; }' | clang -fsanitize=address -x c - -o /dev/null 2>/dev/null
}

# Prints the compiler of mpich or openmpi: Debian's name for it, else plain mpicc if that is the right MPI.
mpi_compiler() {
    local compiler mark=MPICH_VERSION
    [[ $1 == mpich ]] || mark=OPEN_MPI
    for compiler in "mpicc.$1" mpicc; do
        if [[ $(echo '#include <mpi.h>' | "$compiler" -E -dM -x c - 2>/dev/null) == *"#define $mark "* ]]; then
            command -v "$compiler"
            return
        fi
    done
    return 1
}

# Takes a Debian package name, but looks for what the package brings, so that it works on any system.
have() {
    case $1 in
    build-essential) command -v make && command -v c++ && compiles cc stdio.h ;;
    ninja-build) command -v ninja ;;
    zlib1g-dev) compiles cc zlib.h ;;
    libjansson-dev) compiles cc jansson.h ;;
    libsimgrid-dev) command -v smpirun ;;
    libcriterion-dev) pkg-config --exists criterion ;;
    libmpfr-dev) pkg-config --exists mpfr ;;
    libclang-rt-dev) clang_has_sanitizers ;;
    llvm) command -v llvm-link ;;
    gnuplot-nox) command -v gnuplot ;;
    libmpich-dev) mpi_compiler mpich ;;
    libopenmpi-dev) mpi_compiler openmpi ;;
    mpich) command -v mpiexec.mpich || command -v mpiexec.hydra ;;
    openmpi-bin) command -v ompi_info ;;
    *) command -v "$1" ;;
    esac &>/dev/null
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the packages that are missing. Where there is no apt-get, names them and fails.
need() {
    local package missing=()
    for package; do have "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    if ! have apt-get || { ((EUID != 0)) && ! have sudo; }; then
        echo "Please install what Debian calls: ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}" >&2
    if [[ ! ${package_lists_updated-} ]]; then
        # One unreachable source fails this, though the others may have all that is needed.
        as_root apt-get update -qq || echo "Going on with the package lists at hand" >&2
        package_lists_updated=1
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Installing a second MPI would otherwise change what plain mpicc and mpiexec mean on this machine.
need_mpi() {
    local link status=0
    declare -A chosen
    for link in /etc/alternatives/{mpi,mpirun,mpi-*-linux-gnu}; do
        if [[ -L $link ]]; then chosen[$link]=$(readlink "$link"); fi
    done
    if [[ $1 == mpich ]]; then need mpich libmpich-dev; else need openmpi-bin libopenmpi-dev; fi || status=1
    for link in "${!chosen[@]}"; do
        if [[ $(readlink "$link") != "${chosen[$link]}" ]]; then
            as_root update-alternatives --quiet --set "${link##*/}" "${chosen[$link]}"
        fi
    done
    return $status
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

need_for_tests() {
    need build-essential cmake ninja-build ccache git pkg-config zlib1g-dev libcriterion-dev libmpfr-dev || return
    need libjansson-dev libsimgrid-dev jq spin || return
    # The builds for the different backends share nearly all their objects.
    export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_DIR=${CCACHE_DIR:-$PWD/.cache/ccache} CCACHE_NOHASHDIR=1
}

# Configures the preset in build-PRESET. Returns 77, with the cause in $skip_reason, if this machine can't have it.
# shellcheck disable=SC2034 # the callers read skip_reason
configure() {
    local errors compiler flags=("-DCOMM_WERROR=${COMM_WERROR:-OFF}")
    case $1 in
    single) # for the tests that read the headers and the device code's bitcode
        need clang || return
        if have nvcc || [[ -x /usr/local/cuda/bin/nvcc ]]; then need llvm || return; fi
        ;;
    asan | tsan)
        need clang && need libclang-rt-dev || return
        ;;
    mpich | openmpi)
        if ! need_mpi "$1" || ! compiler=$(mpi_compiler "$1"); then
            skip_reason="neither mpicc.$1 nor mpicc belongs to $1"
            if have apt-get; then return 1; else return 77; fi
        fi
        flags+=("-DMPI_C_COMPILER=$compiler")
        ;;
    qmp)
        configure mpich && build mpich --target qmp || return
        quietly cmake --install build-mpich --component qmp --prefix "$PWD/build-qmp/qmp" || return
        flags+=("-DMPI_C_COMPILER=$(mpi_compiler mpich)")
        ;;
    real-qmp)
        flags+=("-DMPI_C_COMPILER=${QMP_MPICC:-$(mpi_compiler mpich || echo mpicc)}")
        ;;
    esac
    errors=$(cmake --preset "$1" "${flags[@]}" 2>&1) && return
    if grep -qs QMP_DIR-NOTFOUND "build-$1/CMakeCache.txt"; then
        skip_reason="find_package(QMP) finds no QMP; add its prefix to CMAKE_PREFIX_PATH"
        return 77
    fi
    echo "$errors" >&2
    return 1
}

build() {
    quietly cmake --build "build-$1" --parallel "$jobs" "${@:2}"
}
