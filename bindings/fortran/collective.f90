! Collectives: comm/collective.h. Counts and types come from the arrays, which must be contiguous. `type` is for
! reducing a derived type, and says what its numbers are. Lists of counts and offsets are in the arrays' elements.
module latcomm_collective
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_allgather, comm_allreduce, comm_alltoall, comm_barrier, comm_broadcast, comm_collective, &
            comm_declare_collective, comm_gather, comm_reduce, comm_reduce_scatter, comm_scatter, comm_sendrecv

  interface
    subroutine comm_collective(comm, kind, ierr, send, recv, op, root, type, to, from, send_counts, &
        send_offsets, recv_counts, recv_offsets, user) bind(c, name='lc_fortran_collective')
      import
      type(comm_t), intent(in) :: comm
      integer(c_int), value :: kind
      type(*), intent(in), optional :: send(..)
      type(*), intent(inout), optional :: recv(..)
      integer(c_int), intent(in), optional :: op, root, type, to, from
      integer(c_int), intent(in), optional :: send_counts(:), send_offsets(:), recv_counts(:), recv_offsets(:)
      type(comm_user_op_t), intent(in), optional :: user
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_declare_collective(comm, kind, request, ierr, send, recv, op, root, type, to, from, &
        send_counts, send_offsets, recv_counts, recv_offsets, user) bind(c, name='lc_fortran_declare_collective')
      import
      type(comm_t), intent(in) :: comm
      integer(c_int), value :: kind
      type(comm_request_t), intent(out) :: request
      type(*), intent(inout), optional, target, asynchronous :: send(..), recv(..)
      integer(c_int), intent(in), optional :: op, root, type, to, from
      integer(c_int), intent(in), optional :: send_counts(:), send_offsets(:), recv_counts(:), recv_offsets(:)
      type(comm_user_op_t), intent(in), optional :: user
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_broadcast(comm, data, root, ierr) bind(c, name='lc_fortran_broadcast')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(inout) :: data(..)
      integer(c_int), value :: root
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_gather(comm, send, recv, root, ierr) bind(c, name='lc_fortran_gather')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(in) :: send(..)
      type(*), intent(inout), optional :: recv(..)
      integer(c_int), value :: root
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_scatter(comm, send, recv, root, ierr) bind(c, name='lc_fortran_scatter')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(in), optional :: send(..)
      type(*), intent(inout) :: recv(..)
      integer(c_int), value :: root
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_allgather(comm, send, recv, ierr) bind(c, name='lc_fortran_allgather')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(in) :: send(..)
      type(*), intent(inout) :: recv(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_alltoall(comm, send, recv, ierr) bind(c, name='lc_fortran_alltoall')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(in) :: send(..)
      type(*), intent(inout) :: recv(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_allreduce(comm, data, op, ierr, type) bind(c, name='lc_fortran_allreduce')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(inout) :: data(..)
      integer(c_int), value :: op
      integer(c_int), intent(in), optional :: type
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_reduce(comm, data, op, root, ierr, type) bind(c, name='lc_fortran_reduce')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(inout) :: data(..)
      integer(c_int), value :: op, root
      integer(c_int), intent(in), optional :: type
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_reduce_scatter(comm, send, recv, op, ierr, type) bind(c, name='lc_fortran_reduce_scatter')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(in) :: send(..)
      type(*), intent(inout) :: recv(..)
      integer(c_int), value :: op
      integer(c_int), intent(in), optional :: type
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_sendrecv(comm, send, to, recv, from, ierr) bind(c, name='lc_fortran_sendrecv')
      import
      type(comm_t), intent(in) :: comm
      type(*), intent(in) :: send(..)
      type(*), intent(inout) :: recv(..)
      integer(c_int), value :: to, from
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface

contains

  recursive subroutine comm_barrier(comm, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(out), optional :: ierr
    call finish(c_comm_barrier(comm%ptr), ierr)
  end subroutine
end module
