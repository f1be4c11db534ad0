! What the binding's modules share, and `use latcomm` doesn't give: statuses, strings and lists.
!
! Ranks may be threads, so every procedure is recursive and saves nothing. No function returns a string of deferred
! length either, since gfortran keeps that length in a static variable of the caller's.
module latcomm_support
  use latcomm_c
  implicit none
  private
  public :: c_text, check_length, conclude, copy_text, finish, fits, give_list, give_text, integers_at, length_of, &
            or_zero, take_list

  ! Copies an optional list, with an entry for each of ndim dimensions, to the start of a C array.
  interface take_list
    module procedure take_integers, take_logicals
  end interface

  interface
    ! Sets ierr. Without it, a failure stops the program.
    subroutine finish(status, ierr) bind(c, name='lc_fortran_finish')
      import
      integer(c_int), value :: status
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    function refuse(comm, name, text) bind(c, name='lc_fortran_refuse_text')
      import
      type(c_ptr), value :: comm
      character(kind=c_char), intent(in) :: name(*), text(*)
      integer(c_int) :: refuse
    end function

    ! c_f_pointer would keep the getters from being pure.
    pure subroutine copy_characters(to, from, count) bind(c, name='lc_fortran_copy_characters')
      import
      character(kind=c_char), intent(out) :: to(*)
      type(c_ptr), value :: from
      integer(c_int), value :: count
    end subroutine

    pure subroutine copy_integers(to, from, count) bind(c, name='lc_fortran_copy_integers')
      import
      integer(c_int), intent(out) :: to(*)
      type(c_ptr), value :: from
      integer(c_int), value :: count
    end subroutine

    pure function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
      integer(c_size_t) :: strlen
    end function
  end interface

contains

  ! Sets `refusal` unless the list called `name` has as many entries as it should.
  recursive subroutine check_length(name, length, expected, refusal)
    character(*), intent(in) :: name
    integer, intent(in) :: length, expected
    character(:), allocatable, intent(inout) :: refusal
    character(80) :: text
    if (length == expected .or. allocated(refusal)) return
    write (text, '(2a, i0, a, i0)') name, ' has length ', length, '; expected ', expected
    refusal = trim(text)
  end subroutine

  ! Whether a list with an entry per dimension can be copied. A bad ndim is left for the C call to refuse.
  recursive logical function fits(name, length, ndim, refusal)
    character(*), intent(in) :: name
    integer, intent(in) :: length, ndim
    character(:), allocatable, intent(inout) :: refusal
    fits = .false.
    if (ndim < 1 .or. ndim > COMM_MAX_DIMS) return
    call check_length(name, length, ndim, refusal)
    fits = .not. allocated(refusal)
  end function

  recursive subroutine take_integers(name, list, ndim, to, refusal)
    character(*), intent(in) :: name
    integer, intent(in), optional :: list(:)
    integer, intent(in) :: ndim
    integer(c_int), intent(inout) :: to(COMM_MAX_DIMS)
    character(:), allocatable, intent(inout) :: refusal
    if (.not. present(list)) return
    if (fits(name, size(list), ndim, refusal)) to(:ndim) = list
  end subroutine

  recursive subroutine take_logicals(name, list, ndim, to, refusal)
    character(*), intent(in) :: name
    logical, intent(in), optional :: list(:)
    integer, intent(in) :: ndim
    logical(c_bool), intent(inout) :: to(COMM_MAX_DIMS)
    character(:), allocatable, intent(inout) :: refusal
    if (.not. present(list)) return
    if (fits(name, size(list), ndim, refusal)) to(:ndim) = list
  end subroutine

  recursive subroutine give_list(name, from, ndim, list, refusal)
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: from(COMM_MAX_DIMS)
    integer, intent(in) :: ndim
    integer, intent(out) :: list(:)
    character(:), allocatable, intent(inout) :: refusal
    if (fits(name, size(list), ndim, refusal)) list = from(:ndim)
  end subroutine

  recursive integer function or_zero(number)
    integer, intent(in), optional :: number
    or_zero = 0
    if (present(number)) or_zero = number
  end function

  ! As finish, but the binding's own refusal, if there is one, takes the place of the status.
  recursive subroutine conclude(comm, name, refusal, status, ierr)
    type(c_ptr), intent(in) :: comm
    character(*), intent(in) :: name
    character(:), allocatable, intent(in) :: refusal
    integer, intent(in) :: status
    integer, intent(out), optional :: ierr
    if (allocated(refusal)) then
      call finish(refuse(comm, c_text(name), c_text(refusal)), ierr)
    else
      call finish(status, ierr)
    end if
  end subroutine

  pure recursive function c_text(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1) :: c_text
    c_text = text
    c_text(len(c_text):) = c_null_char
  end function

  pure recursive integer function length_of(text)
    type(c_ptr), intent(in) :: text
    length_of = 0
    if (c_associated(text)) length_of = int(strlen(text))
  end function

  pure recursive subroutine copy_text(from, to)
    type(c_ptr), intent(in) :: from
    character(*), intent(out) :: to
    call copy_characters(to, from, len(to))
  end subroutine

  ! Has no entries for a null pointer.
  pure recursive function integers_at(address, count) result(list)
    type(c_ptr), intent(in) :: address
    integer, intent(in) :: count
    integer, allocatable :: list(:)
    allocate (list(merge(count, 0, c_associated(address))))
    call copy_integers(list, address, size(list))
  end function

  ! `to` isn't optional, since gfortran loses a string's new length between two optional arguments.
  recursive subroutine give_text(from, to)
    type(c_ptr), intent(in) :: from
    character(:), allocatable, intent(out) :: to
    allocate (character(length_of(from)) :: to)
    call copy_text(from, to)
  end subroutine
end module
