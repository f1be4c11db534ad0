# shellcheck shell=bash
# Shared by the scripts beside this file. Sourcing it changes to the top of the checkout.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
jobs=$(nproc)
# Debian's packages serve its own Python, which another on the path may hide.
python=${PYTHON:-$(PATH=/usr/bin:$PATH command -v python3 || echo /usr/bin/python3)}

# Usage: compiles COMPILER HEADER...
compiles() {
    local header
    for header in "${@:2}"; do echo "#include <$header>"; done | "$1" -E -x c - &>/dev/null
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

# Whether a Debian package is there. It looks for the package's files, so that it works on other systems too.
have() {
    case $1 in
    build-essential) command -v make && command -v c++ && compiles cc stdio.h ;;
    ninja-build) command -v ninja ;;
    zlib1g-dev) compiles cc zlib.h ;;
    libjansson-dev) compiles cc jansson.h ;;
    libsimgrid-dev) command -v smpirun ;;
    libcriterion-dev) pkg-config --exists criterion ;;
    libucx-dev) pkg-config --exists ucx ;;
    libmpfr-dev) pkg-config --exists mpfr ;;
    libclang-rt-dev) clang_has_sanitizers ;;
    libomp-dev) compiles clang omp.h ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) [[ -e /usr/aarch64-linux-gnu/include/stdio.h ]] ;;
    qemu-user) command -v qemu-aarch64 ;;
    llvm) command -v llvm-link ;;
    iproute2) PATH=$PATH:/usr/sbin command -v tc ;;
    gnuplot-nox) command -v gnuplot ;;
    libmpich-dev) mpi_compiler mpich ;;
    libopenmpi-dev) mpi_compiler openmpi ;;
    mpich) command -v mpiexec.mpich || command -v mpiexec.hydra ;;
    openmpi-bin) command -v ompi_info ;;
    python3-dev) "$python" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ;;
    python3-*) "$python" -c "import $(tr - _ <<<"${1#python3-}")" ;;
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

# Installs mpich or openmpi, and keeps plain mpicc and mpiexec pointing to the MPI that they did before.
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
    need libjansson-dev libsimgrid-dev libucx-dev jq spin valgrind || return
    # The builds for the different backends share nearly all their objects.
    export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
    export CCACHE_DIR=${CCACHE_DIR:-$PWD/.cache/ccache} CCACHE_NOHASHDIR=1
}

# Unpacks Debian's arm64 libraries in .cache/arm64. apt gets package lists of its own, so the system is left as it is.
need_arm_libraries() {
    local root=$PWD/.cache/arm64 work=$PWD/.cache/arm64-downloads package
    [[ ! -d $root ]] || return 0
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$work/lists"
        -o Dir::Cache="$work" -o Dir::State::Status=/dev/null)
    echo "Unpacking zlib, MPFR and Jansson for arm64 in .cache/arm64" >&2
    rm -rf "$work"
    mkdir -p "$work/lists/partial" || return
    quietly "${apt[@]}" update || echo "Going on with the package lists that came" >&2
    quietly env -C "$work" "${apt[@]}" download zlib1g-dev libmpfr-dev libgmp-dev libjansson-dev || return
    for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/root" || return; done
    # The programs are linked statically, and these links would point to libraries that weren't unpacked.
    find "$work/root" -name '*.so' -delete && mv "$work/root" "$root" && rm -r "$work"
}

# Usage: need_python PART. Debian's mpi4py is built for Open MPI, and would install it as the default MPI.
need_python() {
    need python3-dev python3-{cffi,numpy,pytest,pytest-timeout,pip,setuptools,wheel} || return
    [[ $1 != openmpi ]] || need python3-mpi4py
}

# Installs conda-forge's ruff and mypy, with the packages whose types they read, in .cache/python-lint.
need_python_linters() {
    [[ ! -x .cache/python-lint/bin/mypy ]] || return 0
    echo "Installing ruff and mypy from conda-forge in .cache/python-lint" >&2
    quietly micromamba create --yes --prefix "$PWD/.cache/python-lint" --channel conda-forge \
        ruff=0.16 mypy=2.3 numpy=2.4 types-cffi types-setuptools
}

# Installs conda-forge's Open MPI 5 in .cache/openmpi5.
need_openmpi5() {
    [[ ! -x .cache/openmpi5/bin/mpiexec ]] || return 0
    echo "Installing Open MPI 5 from conda-forge in .cache/openmpi5" >&2
    quietly micromamba create --yes --prefix "$PWD/.cache/openmpi5" --channel conda-forge openmpi=5
}

# The prefix of each part that runs on an MPI outside the system's directories.
declare -A mpi_prefixes=([openmpi5]=$PWD/.cache/openmpi5)

# Configures a part in build-PART. Returns 77, with the cause in $skip_reason, if this machine can't have it.
# shellcheck disable=SC2034 # the callers read skip_reason
configure() {
    local errors compiler preset=$1 flags=("-DCOMM_WERROR=${COMM_WERROR:-OFF}")
    case $1 in asan* | tsan) need clang && need libclang-rt-dev || return ;; esac
    case $1 in
    single) # for the tests that read the headers and the device code's bitcode
        need clang || return
        if have nvcc || [[ -x /usr/local/cuda/bin/nvcc ]]; then need llvm || return; fi
        ;;
    mpich | asan-mpich | openmpi)
        local mpi=${1#asan-}
        if ! need_mpi "$mpi" || ! compiler=$(mpi_compiler "$mpi"); then
            skip_reason="neither mpicc.$mpi nor mpicc belongs to $mpi"
            if have apt-get; then return 1; else return 77; fi
        fi
        flags+=("-DMPI_C_COMPILER=$compiler")
        ;;
    qmp | asan-qmp)
        local below=${1%qmp}mpich
        configure "$below" && build "$below" --target qmp || return
        quietly cmake --install "build-$below" --component qmp --prefix "$PWD/build-$1/qmp" || return
        flags+=("-DMPI_C_COMPILER=$(mpi_compiler mpich)")
        ;;
    real-qmp)
        flags+=("-DMPI_C_COMPILER=${QMP_MPICC:-$(mpi_compiler mpich || echo mpicc)}")
        ;;
    arm)
        if ! have apt-get || [[ $(uname -m) == aarch64 ]]; then
            skip_reason="it needs Debian's cross-compiler, on a machine that isn't aarch64 itself"
            return 77
        fi
        need gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user && need_arm_libraries || return
        ;;
    openmpi5)
        if [[ ! -d .cache/openmpi5 ]] && ! have micromamba; then
            skip_reason="there is no micromamba to install it with; or give scripts/test the prefix of an Open MPI 5"
            return 77
        fi
        need_openmpi5 || return
        ;;
    esac
    if [[ $1 =~ ^(single|mpich|openmpi)$ ]]; then
        need gfortran || return
        flags+=("-DCOMM_FORTRAN=$(gfortran -dumpversion | awk '{ print ($1 + 0 >= 12 ? "ON" : "OFF") }')")
        need_python "$1" || return
        flags+=(-DCOMM_PYTHON=ON "-DPython3_EXECUTABLE=$python")
    fi
    if [[ ${mpi_prefixes[$1]-} ]]; then
        preset=openmpi
        compiler=${mpi_prefixes[$1]}/bin/mpicc
        flags+=("-DMPI_C_COMPILER=$compiler")
        # The wrapper may name a compiler that isn't installed, as conda-forge's do.
        compiles "$compiler" mpi.h || local -x OMPI_CC=cc MPICH_CC=cc
    fi
    errors=$(cmake --preset "$preset" -B "build-$1" "${flags[@]}" 2>&1) && return
    if grep -qs QMP_DIR-NOTFOUND "build-$1/CMakeCache.txt"; then
        skip_reason="find_package(QMP) finds no QMP; add its prefix to CMAKE_PREFIX_PATH"
        return 77
    fi
    echo "$errors" >&2
    return 1
}

build() {
    local targets=("${@:2}")
    [[ $1 != arm ]] || targets=(--target arm_programs)
    quietly cmake --build "build-$1" --parallel "$jobs" "${targets[@]}"
}
