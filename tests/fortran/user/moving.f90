module moving
  use checks
  implicit none
  private
  public :: test_moving

  integer, parameter :: lattice(2) = [9, 8]

contains

  recursive subroutine test_moving(comm)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t) :: grid
    integer :: origin(2), local(2)
    call comm_grid_create(comm, grid, lattice=lattice)
    call comm_grid_block(grid, origin, local)
    call to_one_rank(comm, grid, origin, local)
    call to_sub_grids(comm, grid, origin, local)
    call pieces(comm, origin, local)
    call shift(comm, grid, origin, local)
    call by_list(comm, grid, origin, local)
    call comm_grid_free(grid)
  end subroutine

  recursive subroutine to_one_rank(comm, grid, origin, local)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_request_t) :: forward, back
    real(dp), target, asynchronous :: u(local(1), local(2))
    real(dp), allocatable, target, asynchronous :: whole(:, :)
    integer :: ierr
    if (is_last(comm)) allocate (whole(lattice(1), lattice(2)))
    call comm_declare_gather_field(grid, 8, u, comm_size(comm) - 1, u(:, 2:), forward, ierr=ierr)
    call refused_by_last(comm, ierr, 'but needs 576')
    call comm_declare_gather_field(grid, 8, u, comm_size(comm) - 1, whole, forward, back)
    u = sites(origin, local, lattice)
    call run(forward)
    if (is_last(comm)) call check(all(whole == sites([0, 0], lattice, lattice)), 'a gathered field')
    if (is_last(comm)) whole(:, :) = -whole
    call run(back)
    call check(all(u == -sites(origin, local, lattice)), 'a scattered field')
    call comm_request_free(forward)
    call comm_request_free(back)
  end subroutine

  recursive subroutine to_sub_grids(comm, grid, origin, local)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_grid_t) :: sub_grid
    type(comm_request_t) :: forward
    real(dp), target, asynchronous :: u(local(1), local(2), 0:comm_size(comm) - 1), mine(lattice(1), lattice(2))
    type(comm_array_t) :: fields(0:comm_size(comm) - 1)
    integer :: i, ierr
    do i = 0, ubound(u, 3)
      u(:, :, i) = sites(origin, local, lattice) + 1000*i
      fields(i) = comm_array(u(:, :, i))
    end do
    call comm_grid_split(grid, comm_grid_dims(grid), sub_grid, index=i)
    call comm_declare_split_fields(grid, sub_grid, 8, fields(merge(1, 0, is_last(comm)):), mine, forward, ierr=ierr)
    call refused_by_last(comm, ierr, 'fields has length')
    call comm_declare_split_fields(grid, sub_grid, 8, fields, mine, forward, lattice=lattice)
    call run(forward)
    call check(all(mine == sites([0, 0], lattice, lattice) + 1000*i), 'a field on a sub-grid')
    call comm_request_free(forward)
    call comm_grid_free(sub_grid)
  end subroutine

  ! From the inside of a border to every rank's own copy of one row.
  recursive subroutine pieces(comm, origin, local)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: origin(2), local(2)
    type(comm_request_t) :: forward
    type(comm_piece_t) :: held(1)
    real(dp), target, asynchronous :: u(2, 0:local(1) + 1, 0:local(2) + 1), row(2, lattice(1), 1)
    integer :: ierr
    held = comm_piece(u(:, 1:local(1), 1:local(2)), origin)
    call comm_declare_redistribution(comm, lattice, 16, held, [comm_piece(row, [0, 5])], forward, repeats=.true.)
    u = 0
    u(2, 1:local(1), 1:local(2)) = sites(origin, local, lattice)
    call run(forward)
    call check(all(row(2, :, :) == sites([0, 5], [lattice(1), 1], lattice)) .and. all(row(1, :, :) == 0), 'pieces')
    call comm_request_free(forward)
    held = comm_piece(u(2:1:-1, :, :), origin, ierr)
    call refused(ierr, "sites aren't contiguous")
  end subroutine

  recursive subroutine shift(comm, grid, origin, local)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_request_t) :: forward
    real(dp), target, asynchronous :: u(local(1), local(2)), v(local(1), local(2)), w(local(1), local(2))
    integer :: ierr
    call comm_declare_shift(grid, [1, 0], u, v(:, merge(2, 1, is_last(comm)):), forward, ierr=ierr, site_bytes=8)
    call refused_by_last(comm, ierr, 'bytes, but needs')
    call comm_declare_shift(grid, [-2, lattice(2)], u, v, forward, site_bytes=8, type=COMM_DOUBLE, local=local, &
                            boundary=[comm_boundary_t(), comm_boundary_t(phase=[-1, 0])])
    u = sites(origin, local, lattice)
    call run(forward)
    call check(all(v == -sites(origin - [2, 0], local, lattice)), 'a shift')
    call comm_request_rebind_fields(forward, from=[comm_array(v)], to=[comm_array(w)])
    call run(forward)
    call check(all(w == sites(origin - [4, 0], local, lattice)), 'a shift of other fields')
    call comm_request_free(forward)
  end subroutine

  recursive subroutine by_list(comm, grid, origin, local)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_request_t) :: forward, back
    real(dp), target, asynchronous :: u(local(1), local(2)), picked(3)
    integer :: list(2, 3), ierr
    list = reshape([0, 0, 8, 7, 0, 0], shape(list))
    call comm_declare_gather_sites(grid, list(:, ::merge(2, 1, is_last(comm))), u, picked, forward, ierr=ierr, &
                                   site_bytes=8)
    call refused_by_last(comm, ierr, "sites is a section that isn't contiguous")
    call comm_declare_gather_sites(grid, list, u, picked, forward, back, &
                                   layout=comm_field_t(site_bytes=8, type=COMM_DOUBLE))
    u = sites(origin, local, lattice)
    call run(forward)
    call check(all(picked == [1, 709, 1]), 'a gather by a list')
    call run(back)
    if (all(origin == 0)) call check(u(1, 1) == 1 + 2*comm_size(comm), 'its reverse')
    call comm_request_free(forward)
    call comm_request_free(back)
  end subroutine
end module
