#!/usr/bin/env bash
# Compares the installed modules with the record of the C API, so that neither can change without the other.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/../install/common.sh"
record=$root/tests/layout/api.txt

# Functions that `use latcomm` leaves to latcomm_c, or whose work one of its procedures does for any type of array.
only_in_c='^comm_(cuda_|window_|placement_|backend_(single|mpi|qmp|adopt|export)|qmp_|counter(_count)?$|set_(idle|interrupt)_hook)'
only_in_c+='|^comm_(fail_text|(adopt|export)_fint|strided|contiguous|halo_site|memory_keep|.*(keeping|kept)_ghosts|exact_add_(array|strided|.*float))'
only_in_c+='|^comm_(halo_abandon_keeping_ghosts|kept_ghosts_free)'

# Members of option structs that come from the length of a list, or that Fortran's callbacks don't need.
deduced='^(size|unused.*|.*_count|count|ndim|.*arg)$'

# The compiler works out each size and offset afresh, and a name that a module lacks doesn't compile.
awk -F '\t' -v only_in_c="$only_in_c" '
    function check(name, value, expected) {
        checks = checks "call check(\"" name "\", &\n  int(" value "), " expected ")\n"
    }
    $2 !~ /^(comm|COMM)_/ { next }
    NR == FNR { if ($1 == "function") is_function[toupper($2)] = 1; next }
    $1 == "function" && $2 !~ only_in_c { print "use latcomm, only: " $2 }
    $1 == "function" && $3 !~ /\.\.\.|MPI_Comm|QMP_comm_t/ { print "use latcomm_c, only: c_" $2 }
    $1 == "constant" {
        print "use latcomm, only: " (name = $2 ($2 in is_function ? "_F" : ""))
        check(name, name, $3)
    }
    $1 == "struct" {
        print "use latcomm_c, only: " $2
        variables = variables "type(" $2 "), target :: " (variable = "v" FNR) "\n"
        check($2, "storage_size(" variable ")/8", bytes = substr($3, 7))
    }
    $1 == "member" && split($2, path, ".") == 2 {
        member = variable "%" path[2]
        check($2 " at", "address(c_loc(" member ")) - address(c_loc(" variable "))", substr($3, 4))
        check($2, "product(shape(" member "))*storage_size(" member ")/8", substr($4, 7))
        if (path[2] == "size" && $3 == "at 0")
            check($2 " by default", member, bytes)
    }
    END { print "use iso_c_binding\nimplicit none\n" variables checks }' "$record" "$record" >api.f90
cat >>api.f90 <<'END'
print '(a)', 'compared'
contains
integer(c_intptr_t) function address(pointer)
  type(c_ptr), intent(in) :: pointer
  address = transfer(pointer, address)
end function
subroutine check(name, value, expected)
  character(*), intent(in) :: name
  integer, intent(in) :: value, expected
  if (value /= expected) print '(2a, i0, a, i0)', name, ' is ', value, ' in Fortran, and in C ', expected
end subroutine
end
END
"$FC" -I"$prefix/include/latcomm_fortran" api.f90 -o api ||
    fail "If the C API has grown, add the procedure to bindings/fortran, or its name to only_in_c in $0"
expect compared ./api

# keywords STRUCT PROCEDURE: each member of the struct is an argument of the procedure.
keywords() {
    local member arguments
    arguments=$(cat "$root"/bindings/fortran/*.f90 | tr -d ' &\n' | grep -oP "subroutine$2\(\K[^)]*")
    while read -r member; do
        [[ $member =~ $deduced || ,$arguments, == *",$member,"* ]] || fail "$2 has no argument for $1.$member"
    done < <(grep -oP "^member\t$1\.\K\w+" "$record" || echo "(none is recorded)")
}
keywords comm_grid_options_t comm_grid_create
keywords comm_halo_options_t comm_halo_create
keywords comm_collective_t comm_collective
keywords comm_collective_t comm_declare_collective
keywords comm_redistribution_options_t comm_declare_redistribution
keywords comm_shift_options_t comm_declare_shift
keywords comm_gather_sites_options_t comm_declare_gather_sites
keywords comm_threads_t comm_set_threads

# Thread ranks would share any static variable. gfortran's descriptions of types are never written.
if [[ $FC_ID == GNU ]]; then
    symbols=$(nm --format=posix "$(find "$prefix" -name liblatcomm_fortran.a)")
    ! awk '$2 ~ /^[bBdDcC]$/' <<<"$symbols" | grep -vE '___(vtab|def_init)_|^stopping|^lc_fortran_finish.stopping' ||
        fail "the binding has these static variables"
fi
