! Handles, errors and the types that every part shares. descriptors/binding.h has the same types in C.
module latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_array, comm_error, comm_fail, comm_route_name, comm_version

  ! In each handle `ptr` is the C handle, for calls of latcomm_c. The other components are the binding's own.
  type, bind(c), public :: comm_t
    type(c_ptr) :: ptr = c_null_ptr
  end type

  type, bind(c), public :: comm_grid_t
    type(c_ptr) :: ptr = c_null_ptr
  end type

  type, bind(c), public :: comm_request_t
    type(c_ptr) :: ptr = c_null_ptr, comm = c_null_ptr
    type(comm_buffer_t) :: buffer = comm_buffer_t()
  end type

  type, bind(c), public :: comm_halo_t
    type(c_ptr) :: ptr = c_null_ptr, comm = c_null_ptr, fields = c_null_ptr
    integer(c_int) :: field_count = 0, ndim = 0
  end type

  ! Stands for an array in a list of arrays.
  type, bind(c), public :: comm_array_t
    private
    type(comm_buffer_t) :: buffer
    integer(c_size_t) :: element_bytes
    integer(c_int) :: type, form
  end type

  interface
    function comm_array(array) bind(c, name='lc_fortran_array')
      import
      type(*), target, asynchronous :: array(..)
      type(comm_array_t) :: comm_array
    end function
  end interface

contains

  pure recursive function comm_error() result(text)
    character(length_of(c_comm_error())) :: text
    call copy_text(c_comm_error(), text)
  end function

  recursive integer function comm_fail(status, text)
    integer, intent(in) :: status
    character(*), intent(in) :: text
    comm_fail = c_comm_fail_text(status, c_text(text))
  end function

  pure recursive function comm_route_name(kind) result(text)
    integer, intent(in) :: kind
    character(length_of(c_comm_route_name(kind))) :: text
    call copy_text(c_comm_route_name(kind), text)
  end function

  pure recursive integer function comm_version()
    comm_version = c_comm_version()
  end function
end module
