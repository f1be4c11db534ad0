module MODULE_NAME
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_halo_ghost, comm_halo_send_buffer, comm_memory_allocate, comm_memory_free

  ! These aren't the C functions themselves: gfortran would then read the caller's pointer, and warn that it is unset.
  interface comm_halo_ghost
    module procedure get_ghost
  end interface

  interface comm_halo_send_buffer
    module procedure get_send_buffer
  end interface

  interface comm_memory_allocate
    module procedure allocate_memory
  end interface

  interface comm_memory_free
    module procedure free_memory
  end interface

  interface
    function point(halo, region, is_send, field, site_shape, first, array) bind(c, name='lc_fortran_point_'//SUFFIX)
      import
      type(comm_halo_t), intent(in) :: halo
      integer(c_int), value :: region, field, first
      logical(c_bool), value :: is_send
      integer(c_int), intent(in), optional :: site_shape(:)
      ELEMENT, pointer, intent(out) :: array(..)
      integer(c_int) :: point
    end function

    function obtain(comm, shape, lower, array) bind(c, name='lc_fortran_allocate_'//SUFFIX)
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(in) :: shape(:)
      integer(c_int), intent(in), optional :: lower(:)
      ELEMENT, pointer, intent(out) :: array(..)
      integer(c_int) :: obtain
    end function

    function release(comm, array) bind(c, name='lc_fortran_free_'//SUFFIX)
      import
      type(c_ptr), value :: comm
      ELEMENT, pointer, intent(inout) :: array(..)
      integer(c_int) :: release
    end function
  end interface

contains

  recursive subroutine get_ghost(halo, region, array, ierr, field, site_shape, first)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: region
    ELEMENT, pointer, intent(out) :: array(..)
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: field, site_shape(:), first
    call finish(point(halo, region, .false._c_bool, or_zero(field), site_shape, or_zero(first), array), ierr)
  end subroutine

  recursive subroutine get_send_buffer(halo, region, array, ierr, field, site_shape, first)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: region
    ELEMENT, pointer, intent(out) :: array(..)
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: field, site_shape(:), first
    call finish(point(halo, region, .true._c_bool, or_zero(field), site_shape, or_zero(first), array), ierr)
  end subroutine

  recursive subroutine allocate_memory(comm, array, shape, ierr, lower)
    type(comm_t), intent(in) :: comm
    ELEMENT, pointer, intent(out) :: array(..)
    integer, intent(in) :: shape(:)
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: lower(:)
    call finish(obtain(comm%ptr, shape, lower, array), ierr)
  end subroutine

  recursive subroutine free_memory(comm, array, ierr)
    type(comm_t), intent(in) :: comm
    ELEMENT, pointer, intent(inout) :: array(..)
    integer, intent(out), optional :: ierr
    call finish(release(comm%ptr, array), ierr)
  end subroutine
end module

#undef MODULE_NAME
#undef ELEMENT
#undef SUFFIX
