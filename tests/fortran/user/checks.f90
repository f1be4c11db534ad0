module checks
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use latcomm
  implicit none
  integer, parameter :: dp = c_double

contains

  recursive subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(4a)') 'failed: ', what, '; the last error was: ', comm_error()
    error stop 1
  end subroutine

  recursive subroutine refused(ierr, text)
    integer, intent(in) :: ierr
    character(*), intent(in) :: text
    call check(ierr < 0 .and. index(comm_error(), text) > 0, 'a refusal that says "'//text//'"')
  end subroutine

  ! After a collective creation that only the last rank got wrong.
  recursive subroutine refused_by_last(comm, ierr, text)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: ierr
    character(*), intent(in) :: text
    call check(ierr < 0, 'all ranks fail with the one that says "'//text//'"')
    if (is_last(comm)) call refused(ierr, text)
  end subroutine

  pure recursive logical function is_last(comm)
    type(comm_t), intent(in) :: comm
    is_last = comm_rank(comm) == comm_size(comm) - 1
  end function

  recursive subroutine run(request)
    type(comm_request_t), intent(in) :: request
    call comm_start(request)
    call comm_wait(request)
  end subroutine

  ! A value that names a site of a periodic lattice in two dimensions.
  pure recursive real(dp) function site(x, y, lattice)
    integer, intent(in) :: x, y, lattice(2)
    site = 1 + modulo(x, lattice(1)) + 100*modulo(y, lattice(2))
  end function

  ! Those values in a box.
  pure recursive function sites(origin, extent, lattice)
    integer, intent(in) :: origin(2), extent(2), lattice(2)
    real(dp) :: sites(extent(1), extent(2))
    integer :: x, y
    do y = 1, extent(2)
      do x = 1, extent(1)
        sites(x, y) = site(origin(1) + x - 1, origin(2) + y - 1, lattice)
      end do
    end do
  end function
end module
