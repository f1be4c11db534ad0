#!/usr/bin/env bash
# Builds the programs in user/ and the example against the installed package, and runs them.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/../install/common.sh"
cp -r "$root/tests/fortran/user" .
cp "$prefix/share/doc/latcomm/examples/heat.f90" user

flags=''
[[ $FC_ID != GNU ]] || flags='-std=f2008 -O2 -Wall -Wextra -Wno-compare-reals -pedantic -Werror -fcheck=bounds,recursion'
make_project user built -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_Fortran_FLAGS="$flags"

counts=(1 2 3 4 7)
[[ ! $LAUNCHER ]] || counts=(1 3 4)
for ranks in "${counts[@]}"; do
    expect passed built/suite "$ranks"
    expect "$heat_result" built/heat "$ranks"
done
COMM_VERIFY=1 expect passed built/suite 2
[[ $BACKEND != mpi ]] || expect passed built/with_mpi 3

# stops CASE CODE TEXT: the job ends with that exit code and sentence, although rank 0 waits for rank 1.
stops() {
    local code=0
    CASE=$1 launch built/stops 2 >output 2>&1 || code=$?
    # A launcher may report the rank that it killed instead.
    [[ $code == "$2" || ($LAUNCHER && $code != 0) ]] || fail "$1 ended with $code instead of $2: $(<output)"
    grep -qF "$3" output || fail "$1 didn't print \"$3\": $(<output)"
    ! grep -F 'went on' output || fail "$1 didn't stop"
}
stops library 1 'comm_declare_send: rank 1: '
stops binding 1 "comm_allreduce: rank 1: data is a section that isn't contiguous"
stops returned 1 'the solver diverged'
stops code 7 'rank 1 was here'

[[ $BACKEND == single ]] || exit 0

[[ $FC_ID != GNU ]] || expect passed built/late 1

# An argument that would be a temporary copy doesn't compile. The first case shows that the others fail for that alone.
compiles() {
    "$FC" -I"$prefix/include/latcomm_fortran" -fsyntax-only -x f95 -ffree-form - 2>errors <<END
use latcomm
type(comm_t) :: comm
type(comm_halo_t) :: halo
type(comm_request_t) :: request
real, target :: a(4)
call $1
end
END
}
if [[ $FC_ID == GNU ]]; then
    for call in 'comm_declare_send(comm, @, 0, 0, request)' 'comm_halo_start(halo, @)'; do
        compiles "${call/@/a(1:2)}" || fail "$(<errors)"
        ! compiles "${call/@/a([1, 3])}" || fail "$call took a vector subscript"
        ! compiles "${call/@/2*a}" || fail "$call took an expression"
    done
    ! compiles 'comm_halo_start_fields(halo, [comm_array(a([1, 3]))])' || fail "comm_array took a vector subscript"
fi

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name latcomm.pc)")
export PKG_CONFIG_PATH
read -ra words < <(pkg-config --cflags --libs latcomm-fortran)
"$FC" user/heat.f90 "${words[@]}" -Wl,-rpath,"$(pkg-config --variable libdir latcomm)" -o plain
expect "$heat_result" ./plain
