! Requests and messages: comm/message.h. A buffer is any array or section of equally spaced blocks.
module latcomm_message
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_declare_group, comm_declare_recv, comm_declare_recv_displaced, comm_declare_send, &
            comm_declare_send_displaced, comm_progress, comm_request_abandon, comm_request_allow_short, &
            comm_request_free, comm_request_rebind, comm_request_received, comm_request_route, &
            comm_request_skip_buffer_check, comm_start, comm_test, comm_wait, comm_wait_any

  interface
    subroutine comm_declare_send(comm, buffer, peer, tag, request, ierr) bind(c, name='lc_fortran_declare_send')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(inout), target, asynchronous :: buffer(..)
      integer(c_int), value :: peer, tag
      type(comm_request_t), intent(out) :: request
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_declare_recv(comm, buffer, peer, tag, request, ierr) bind(c, name='lc_fortran_declare_recv')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(inout), target, asynchronous :: buffer(..)
      integer(c_int), value :: peer, tag
      type(comm_request_t), intent(out) :: request
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_declare_send_displaced(grid, buffer, displacement, tag, request, ierr) &
        bind(c, name='lc_fortran_declare_send_displaced')
      import
      type(comm_grid_t), intent(in) :: grid
      type(*), intent(inout), target, asynchronous :: buffer(..)
      integer(c_int), intent(in) :: displacement(:)
      integer(c_int), value :: tag
      type(comm_request_t), intent(out) :: request
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_declare_recv_displaced(grid, buffer, displacement, tag, request, ierr) &
        bind(c, name='lc_fortran_declare_recv_displaced')
      import
      type(comm_grid_t), intent(in) :: grid
      type(*), intent(inout), target, asynchronous :: buffer(..)
      integer(c_int), intent(in) :: displacement(:)
      integer(c_int), value :: tag
      type(comm_request_t), intent(out) :: request
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_request_rebind(request, buffer, ierr) bind(c, name='lc_fortran_request_rebind')
      import
      type(comm_request_t), intent(in) :: request
      type(*), intent(inout), target, asynchronous :: buffer(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface

contains

  recursive subroutine comm_declare_group(comm, members, group, ierr)
    type(comm_t), intent(in) :: comm
    type(comm_request_t), intent(in) :: members(:)
    type(comm_request_t), intent(out) :: group
    integer, intent(out), optional :: ierr
    type(c_ptr), target :: list(size(members) + 1) ! c_loc takes no empty array
    list(:size(members)) = members%ptr
    call finish(c_comm_declare_group(comm%ptr, c_loc(list), size(members), group%ptr), ierr)
  end subroutine

  recursive subroutine comm_start(request, ierr)
    type(comm_request_t), intent(in) :: request
    integer, intent(out), optional :: ierr
    call finish(c_comm_start(request%ptr), ierr)
  end subroutine

  recursive subroutine comm_wait(request, ierr)
    type(comm_request_t), intent(in) :: request
    integer, intent(out), optional :: ierr
    call finish(c_comm_wait(request%ptr), ierr)
  end subroutine

  recursive subroutine comm_test(request, done, ierr)
    type(comm_request_t), intent(in) :: request
    logical, intent(out) :: done
    integer, intent(out), optional :: ierr
    logical(c_bool), target :: flag
    flag = .false.
    call finish(c_comm_test(request%ptr, c_loc(flag)), ierr)
    done = flag
  end subroutine

  ! `index` is a place in `requests`, so it counts from 1, as MPI_Waitany's does. It is 0 if none was started.
  recursive subroutine comm_wait_any(requests, index, ierr)
    type(comm_request_t), intent(in) :: requests(:)
    integer, intent(out), target :: index
    integer, intent(out), optional :: ierr
    type(c_ptr), target :: list(size(requests) + 1)
    list(:size(requests)) = requests%ptr
    index = -1
    call finish(c_comm_wait_any(c_loc(list), size(requests), c_loc(index)), ierr)
    index = index + 1
  end subroutine

  recursive subroutine comm_request_free(request, ierr)
    type(comm_request_t), intent(inout) :: request
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_request_free(request%ptr)
    if (status /= COMM_ERR_STATE) request = comm_request_t() ! a late failure on the GPU frees it too
    call finish(status, ierr)
  end subroutine

  recursive subroutine comm_request_abandon(request, ierr)
    type(comm_request_t), intent(inout) :: request
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_request_abandon(request%ptr)
    if (status == COMM_OK .or. status == COMM_ERR_IN_USE) request = comm_request_t()
    call finish(status, ierr)
  end subroutine

  recursive subroutine comm_progress(comm)
    type(comm_t), intent(in) :: comm
    call c_comm_progress(comm%ptr)
  end subroutine

  recursive subroutine comm_request_allow_short(request, ierr)
    type(comm_request_t), intent(in) :: request
    integer, intent(out), optional :: ierr
    call finish(c_comm_request_allow_short(request%ptr), ierr)
  end subroutine

  recursive subroutine comm_request_skip_buffer_check(request, ierr)
    type(comm_request_t), intent(in) :: request
    integer, intent(out), optional :: ierr
    call finish(c_comm_request_skip_buffer_check(request%ptr), ierr)
  end subroutine

  recursive subroutine comm_request_received(request, bytes, ierr)
    type(comm_request_t), intent(in) :: request
    integer(c_size_t), intent(out), target :: bytes
    integer, intent(out), optional :: ierr
    call finish(c_comm_request_received(request%ptr, c_loc(bytes)), ierr)
  end subroutine

  recursive subroutine comm_request_route(request, kind, ierr, reason)
    type(comm_request_t), intent(in) :: request
    integer, intent(out) :: kind
    integer, intent(out), optional :: ierr
    character(:), allocatable, intent(out), optional :: reason
    type(comm_route_t), target :: route
    call finish(c_comm_request_route(request%ptr, c_loc(route)), ierr)
    kind = route%kind
    if (present(reason)) call give_text(route%reason, reason)
  end subroutine
end module
