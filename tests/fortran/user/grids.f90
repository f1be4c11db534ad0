module grids
  use checks
  implicit none
  private
  public :: test_grids

contains

  recursive subroutine test_grids(comm)
    type(comm_t), intent(in) :: comm
    call communicators(comm)
    call coordinates(comm)
    call refusals(comm)
  end subroutine

  recursive subroutine communicators(comm)
    type(comm_t), intent(in) :: comm
    type(comm_t) :: part
    character(:), allocatable :: reason
    integer :: me, n, i, kind
    me = comm_rank(comm)
    n = comm_size(comm)
    call check(all([comm_host_count(comm), comm_host_of(comm, me), comm_host_rank(comm), comm_host_size(comm)] == &
                   [1, 0, me, n]), 'one host')
    call check(len(comm_host_name(comm, me)) > 0, 'a host name')
    call check(len(comm_host_name(comm, n)) == 0, 'no host name')
    call comm_route(comm, me, 8_c_size_t, kind, reason=reason)
    call check(comm_route_name(kind)//reason == 'self', 'a route')

    call comm_split(comm, merge(COMM_NO_COLOR, 0, me == 0), -me, part)
    call check(comm_rank(part) == merge(-1, n - 1 - me, me == 0), 'a split')
    if (me > 0) call check(comm_global_rank(part) == me, 'the global rank')
    call comm_free(part)
    call comm_team(comm, [(n - i, i = 1, n)], part)
    call check(comm_translate(part, 0, comm) == n - 1, 'a team')
    call comm_free(part)
    call comm_free(part)
    call comm_clone(comm, part, options=comm_options_t(shm=COMM_OFF))
    call comm_route(part, modulo(me + 1, n), 8_c_size_t, kind, reason=reason)
    if (n > 1) call check(kind == COMM_ROUTE_BACKEND .and. index(reason, 'off') > 0, "a route's reason")
    call comm_region_begin(part, 'solve')
    call comm_region_end(part)
    call comm_counters_reset(part)
    call check(comm_size(part) == n, 'a clone')
    call comm_finalize(part)
    call check(comm_size(part) == -1, 'a freed handle is null')
  end subroutine

  ! It rotates the ranks of a grid of 1 by 3.
  recursive integer function rotated(coords)
    integer, intent(in) :: coords(:)
    rotated = modulo(coords(2) + size(coords), 3)
  end function

  recursive subroutine coordinates(comm)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t) :: grid, sub_grid
    integer :: me, n, rank, coords(2), origin(2), local(2)
    me = comm_rank(comm)
    n = comm_size(comm)
    call comm_grid_create(comm, grid, dims=[1, 0], lattice=[5, 3*n], open=[.false., .true.], loopback=[.true., .false.])
    call check(all([comm_grid_ndim(grid), comm_grid_dims(grid), comm_grid_coords(grid), comm_grid_lattice(grid)] == &
                   [2, 1, n, 0, me, 5, 3*n]), 'the getters')
    call check(all([comm_grid_is_periodic(grid, 0), comm_grid_is_periodic(grid, 1), comm_grid_is_partitioned(grid, 0)] &
                   .eqv. [.true., .false., .true.]), 'dimensions count from 0')
    call check(comm_size(comm_grid_comm(grid)) == n, 'its communicator')
    call check(len(comm_grid_fallback_reason(grid)) == 0, 'no fallback')
    call comm_grid_neighbor(grid, 1, -1, rank)
    call check(rank == me - 1, 'the neighbour')
    call comm_grid_rank_of(grid, [7, n - 1], rank)
    call comm_grid_coords_of(grid, rank, coords)
    call check(all(coords == [0, n - 1]), 'coordinates')
    call comm_grid_block(grid, origin, local)
    call check(all([origin, local] == [0, 3*me, 5, 3]), 'this block')
    call comm_grid_block(grid, origin, local, rank=n - 1, lattice=[2, n])
    call check(all([origin, local] == [0, n - 1, 2, 1]), 'another block')
    call comm_grid_split(grid, [1, n], sub_grid, index=rank)
    call check(all([rank, comm_grid_dims(sub_grid)] == [me, 1, 1]), 'a sub-grid')
    call comm_grid_free(sub_grid)
    call comm_grid_free(grid)

    call comm_grid_create(comm, grid, lattice=[4*n, 64], multiple=[4, 64], even=.true., order=COMM_T_FASTEST)
    call check(all(comm_grid_dims(grid) == [n, 1]), 'multiples')
    call comm_grid_free(grid)
    call comm_grid_create(comm, grid, ndim=3)
    call check(size(comm_grid_lattice(grid)) == 0, 'no lattice')
    call comm_grid_free(grid)
    if (n /= 3) return
    call comm_grid_create(comm, grid, dims=[1, 3], rank_of=rotated)
    call check(all(comm_grid_coords(grid) == [0, modulo(me + 1, 3)]), 'a map')
    call comm_grid_free(grid)
  end subroutine

  recursive subroutine refusals(comm)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t) :: grid, sub_grid
    integer :: ierr, short(1), ones(7)
    ones = 1
    call comm_grid_create(comm, grid, ierr, lattice=[8, 8], dims=0*ones(:merge(3, 2, is_last(comm))))
    call refused_by_last(comm, ierr, 'dims has length 3; expected 2')
    call comm_grid_create(comm, grid, ierr, dims=ones)
    call refused(ierr, 'ndim is 7')
    call comm_grid_create(comm, grid, ierr, ndim=2)
    call check(ierr == COMM_OK, 'ierr after a success')
    call comm_grid_split(grid, ones(:merge(1, 2, is_last(comm))), sub_grid, ierr)
    call refused_by_last(comm, ierr, 'parts has length 1')
    call comm_grid_coords_of(grid, 0, short, ierr)
    call refused(ierr, 'coords has length 1')
    call comm_grid_free(grid)
  end subroutine
end module
