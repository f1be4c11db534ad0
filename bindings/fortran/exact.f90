! Exact sums: comm/exact.h. An accumulator starts empty. Terms are scalars, arrays or any sections, in single or double
! precision. Those of a dot product or norm may be complex.
module latcomm_exact
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_declare_exact_allreduce, comm_exact_add, comm_exact_add_dot, comm_exact_add_dot_imag, &
            comm_exact_add_norm2, comm_exact_allreduce, comm_exact_clear, comm_exact_double, comm_exact_float, &
            comm_exact_merge, comm_exact_path

  interface
    subroutine comm_exact_add(sum, x, ierr) bind(c, name='lc_fortran_exact_add')
      import
      type(comm_exact_t), intent(inout) :: sum
      type(*), intent(in) :: x(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_exact_add_norm2(sum, x, ierr) bind(c, name='lc_fortran_exact_add_norm2')
      import
      type(comm_exact_t), intent(inout) :: sum
      type(*), intent(in) :: x(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_exact_add_dot(sum, x, y, ierr) bind(c, name='lc_fortran_exact_add_dot')
      import
      type(comm_exact_t), intent(inout) :: sum
      type(*), intent(in) :: x(..), y(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_exact_add_dot_imag(sum, x, y, ierr) bind(c, name='lc_fortran_exact_add_dot_imag')
      import
      type(comm_exact_t), intent(inout) :: sum
      type(*), intent(in) :: x(..), y(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_exact_allreduce(comm, sums, ierr) bind(c, name='lc_fortran_exact_allreduce')
      import
      type(comm_t), intent(in) :: comm
      type(comm_exact_t), intent(inout) :: sums(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_declare_exact_allreduce(comm, sums, request, ierr) &
        bind(c, name='lc_fortran_declare_exact_allreduce')
      import
      type(comm_t), intent(in) :: comm
      type(comm_exact_t), intent(inout), target, asynchronous :: sums(..)
      type(comm_request_t), intent(out) :: request
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface

contains

  elemental subroutine comm_exact_clear(sum)
    type(comm_exact_t), intent(out) :: sum
    sum = comm_exact_t()
  end subroutine

  recursive subroutine comm_exact_merge(sum, other, ierr)
    type(comm_exact_t), intent(inout), target :: sum
    type(comm_exact_t), intent(in) :: other
    integer, intent(out), optional :: ierr
    call finish(c_comm_exact_merge(c_loc(sum), other), ierr)
  end subroutine

  pure recursive real(c_double) function comm_exact_double(sum)
    type(comm_exact_t), intent(in) :: sum
    comm_exact_double = c_comm_exact_double(sum)
  end function

  pure recursive real(c_float) function comm_exact_float(sum)
    type(comm_exact_t), intent(in) :: sum
    comm_exact_float = c_comm_exact_float(sum)
  end function

  pure recursive function comm_exact_path() result(text)
    character(length_of(c_comm_exact_path())) :: text
    call copy_text(c_comm_exact_path(), text)
  end function
end module
