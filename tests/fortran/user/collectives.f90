module collectives
  use checks
  implicit none
  private
  public :: test_collectives

  type :: vector
    complex(dp) :: c(3)
  end type

contains

  recursive subroutine test_collectives(comm)
    type(comm_t), intent(in) :: comm
    call reductions(comm, comm_rank(comm), comm_size(comm))
    call blocks(comm, comm_rank(comm), comm_size(comm))
    call general(comm, comm_rank(comm), comm_size(comm))
    call refusals(comm, comm_size(comm))
  end subroutine

  recursive subroutine reductions(comm, me, n)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: me, n
    integer(c_int8_t) :: i8
    integer(c_int16_t) :: i16(2)
    integer(c_int64_t) :: i64(2, 2)
    real :: single(1, 2, 1, 2)
    complex :: z
    complex(dp) :: zz(2)
    type(vector) :: v(2)
    type(comm_located_t) :: lowest
    integer :: total, i, part(2)
    total = n*(n - 1)/2
    i8 = int(-me, c_int8_t)
    i16 = int(300*me, c_int16_t)
    i64 = 2_c_int64_t**40*me
    single = real(me)
    z = cmplx(me, 1)
    zz = cmplx(1, me, dp)
    v = vector(zz(1))
    lowest = comm_located_t(value=-me, location=10*me)
    call comm_allreduce(comm, i8, COMM_MIN)
    call comm_allreduce(comm, i16, COMM_MAX)
    call comm_allreduce(comm, i64, COMM_SUM)
    call comm_allreduce(comm, single, COMM_SUM)
    call comm_allreduce(comm, z, COMM_SUM)
    call comm_reduce(comm, zz, COMM_SUM, n - 1)
    call comm_allreduce(comm, v, COMM_SUM, type=COMM_DOUBLE)
    call comm_allreduce(comm, lowest, COMM_MIN_LOCATION)
    call check(i8 == 1 - n .and. all(i16 == 300*(n - 1)) .and. all(i64 == 2_c_int64_t**40*total), 'integers')
    call check(all(single == real(total)) .and. z == cmplx(total, n), 'single precision')
    call check(all(zz == merge(cmplx(n, total, dp), cmplx(1, me, dp), me == n - 1)), 'a reduce')
    call check(all(v(2)%c == cmplx(n, total, dp)), 'a derived type')
    call check(lowest%value == 1 - n .and. lowest%location == 10*(n - 1), 'a location')
    call comm_reduce_scatter(comm, [(i + me, i = 1, 2*n)], part, COMM_SUM)
    call check(all(part == n*(2*me + [1, 2]) + total), 'a reduce-scatter')
  end subroutine

  recursive subroutine blocks(comm, me, n)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: me, n
    integer, allocatable :: at_root(:, :)
    integer :: table(2, n), row(n), pair(2), i
    character(6) :: name
    name = merge('wilson', '      ', me == n - 1)
    call comm_broadcast(comm, name, n - 1)
    call check(name == 'wilson', 'a broadcast')
    allocate (at_root(2, merge(n, 0, me == 0)))
    call comm_gather(comm, [me, -me], at_root, 0)
    call comm_allgather(comm, [me, -me], table)
    call check(all(table == reshape([(i, -i, i = 0, n - 1)], [2, n])), 'an allgather')
    if (me == 0) call check(all(at_root == table), 'a gather')
    call comm_scatter(comm, at_root, pair, 0)
    call check(all(pair == [me, -me]), 'a scatter')
    call comm_alltoall(comm, [(100*me + i, i = 0, n - 1)], row)
    call check(all(row == [(100*i + me, i = 0, n - 1)]), 'an all-to-all')
    call comm_sendrecv(comm, [me, 7], modulo(me + 1, n), pair, modulo(me - 1, n))
    call check(all(pair == [modulo(me - 1, n), 7]), 'a send-receive')
  end subroutine

  recursive subroutine keep_right(left, right, count, arg) bind(c)
    integer(c_size_t), value :: count
    integer(c_int), intent(inout) :: left(count)
    integer(c_int), intent(in) :: right(count)
    type(c_ptr), value :: arg
    if (.not. c_associated(arg)) left = right
  end subroutine

  recursive subroutine general(comm, me, n)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: me, n
    type(comm_request_t) :: request
    real(dp), target, asynchronous :: term(2), total(2)
    real(dp) :: ragged(n*(n - 1)/2), mine(me), row(2*n)
    integer :: ranks(n), ones(n), last(2), i, j
    ranks = [(i, i = 0, n - 1)]
    ones = 1
    mine = me
    call comm_collective(comm, COMM_ALLGATHERV, send=mine, recv=ragged, recv_counts=ranks)
    call check(all(ragged == [((i, j = 1, i), i = 0, n - 1)]), 'an allgatherv')
    call comm_collective(comm, COMM_SCATTERV, send=-ragged, recv=mine, send_counts=ranks, root=n - 1)
    call comm_collective(comm, COMM_GATHERV, send=mine, recv=ragged, recv_counts=ranks)
    if (me == 0) call check(all(ragged == [((-i, j = 1, i), i = 0, n - 1)]), 'a scatterv and a gatherv')
    call comm_collective(comm, COMM_REDUCE_SCATTER_F, send=0*ragged + 1, recv=mine, send_counts=ranks)
    call check(all(mine == n), 'a reduce-scatter with counts')
    row = 0
    call comm_collective(comm, COMM_ALLTOALLV, send=real(100*me + ranks, dp), recv=row, send_counts=ones, &
                         send_offsets=ranks(n:1:-1), recv_counts=ones, recv_offsets=2*ranks)
    call check(all(row(1::2) == 100*ranks + n - 1 - me) .and. all(row(2::2) == 0), 'an alltoallv')
    last = me
    call comm_collective(comm, COMM_ALLREDUCE_F, recv=last, user=comm_user_op_t(c_funloc(keep_right)))
    call check(all(last == n - 1), "a user's operator")
    call comm_collective(comm, COMM_BARRIER_F)

    call comm_declare_collective(comm, COMM_ALLREDUCE_F, request, send=term, recv=total, op=COMM_MAX)
    do i = 1, 2
      term = i*[me, -me]
      call run(request)
      call check(all(total == [i*(n - 1), 0]), 'a declared allreduce')
    end do
    call comm_request_free(request)
  end subroutine

  recursive subroutine refusals(comm, n)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: n
    type(comm_request_t) :: request
    type(vector) :: v
    real(dp), target, asynchronous :: a(4*n)
    integer :: ierr, whole(n), i
    a = 0
    call comm_allreduce(comm, a(1::2), COMM_SUM, ierr)
    call refused(ierr, "data is a section that isn't contiguous")
    call comm_allreduce(comm, v, COMM_SUM, ierr)
    call refused(ierr, 'give `type`')
    call comm_allreduce(comm, a, COMM_SUM, ierr, type=COMM_FLOAT)
    call refused(ierr, 'double precision')
    call comm_allreduce(comm, a, COMM_MAX_LOCATION, ierr)
    call refused(ierr, 'comm_located_t')
    call comm_allgather(comm, [1, 2], whole, ierr)
    call refused(ierr, 'elements, but needs')
    call comm_allgather(comm, 1.0, whole, ierr)
    call refused(ierr, 'differ in type')
    call comm_collective(comm, COMM_ALLGATHERV, ierr, send=1, recv=whole, recv_counts=[(1, i = 1, n)], &
                         recv_offsets=[(i, i = 1, n)])
    call refused(ierr, 'elements, but needs')
    call comm_collective(comm, COMM_ALLGATHERV, ierr, send=1, recv=whole)
    call refused(ierr, 'recv_counts has length 0')
    call comm_declare_collective(comm, COMM_ALLREDUCE_F, request, ierr, recv=a(1:4:merge(2, 1, is_last(comm))))
    call refused_by_last(comm, ierr, "recv is a section that isn't contiguous")
  end subroutine
end module
