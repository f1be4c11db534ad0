module plans
  use checks
  !$ use omp_lib, only: omp_get_num_threads, omp_get_thread_num
  implicit none
  private
  public :: test_plans

  integer, parameter :: lattice(2) = [16, 14]

contains

  recursive subroutine test_plans(comm)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t) :: grid
    integer :: origin(2), local(2), ghosts
    call comm_grid_create(comm, grid, lattice=lattice)
    call comm_grid_block(grid, origin, local)
    do ghosts = COMM_GHOSTS_ALTERNATING, COMM_GHOSTS_IN_PLACE
      if (ghosts /= COMM_GHOSTS_USER) call every_region(grid, origin, local, ghosts)
    end do
    call several_fields(grid, origin, local)
    call users_buffers(grid, origin, local)
    call by_parity(grid, origin, local)
    call vectors_and_tables(comm)
    call threads(grid, origin, local)
    call refusals(grid, local)
    call comm_grid_free(grid)
  end subroutine

  ! Each ghost is indexed by its local coordinates, wherever it lies.
  recursive subroutine every_region(grid, origin, local, ghosts)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2), ghosts
    type(comm_halo_t) :: halo
    real(dp), pointer :: u(:, :), ghost(:, :)
    integer :: low(2), high(2), i, j, region, first(2), extent(2), faces, arrived, ways(2)
    ways = merge(COMM_WAY_LEND, COMM_WAY_STORE, ghosts == COMM_GHOSTS_IN_PLACE)
    low = merge([-1, -2], 0, ghosts == COMM_GHOSTS_BORDER)
    high = local - 1 + merge([2, 1], 0, ghosts == COMM_GHOSTS_BORDER)
    call comm_halo_create(grid, halo, site_bytes=8, type=COMM_DOUBLE, depths=reshape([1, 2, 2, 1], [2, 2]), corners=2, &
                          ghosts=ghosts, ways=ways)
    call comm_memory_allocate(comm_grid_comm(grid), u, high - low + 1, lower=low)
    call check(all(lbound(u) == low) .and. all(ubound(u) == high) .and. all(u == 0), 'shared memory')
    u(0:local(1) - 1, 0:local(2) - 1) = sites(origin, local, lattice)
    call comm_halo_start(halo, u)
    call comm_halo_wait_faces(halo, comm_face(0, -1))
    call comm_halo_test_faces(halo, comm_face(0, -1), arrived)
    call check(arrived == comm_face(0, -1), 'a face that has arrived')
    faces = 15
    do while (faces /= 0)
      call comm_halo_wait_any(halo, faces, arrived)
      call check(arrived /= 0 .and. iand(arrived, faces) == arrived, 'any face')
      faces = faces - arrived
    end do
    call comm_halo_wait(halo)
    do j = -1, 1
      do i = -1, 1
        region = merge(comm_face(0, i), 0, i /= 0) + merge(comm_face(1, j), 0, j /= 0)
        if (region == COMM_WHOLE_FIELD) cycle
        first = merge([-1, -2], merge(0, local, [i, j] == 0), [i, j] < 0)
        extent = merge([1, 2], merge(local, [2, 1], [i, j] == 0), [i, j] < 0)
        call comm_halo_ghost(halo, region, ghost)
        call check(all(lbound(ghost) == first) .and. all(shape(ghost) == extent), "a ghost's bounds")
        call check(all(ghost == sites(origin + first, extent, lattice)), "a ghost's values")
      end do
    end do
    call comm_halo_start_release(halo)
    call comm_halo_release(halo)
    call check(all([comm_halo_origin(halo), comm_halo_local(halo), comm_halo_lattice(halo)] == &
                   [origin, local, lattice]), 'the getters')
    call check(all(comm_halo_ways(halo) == ways), 'the ways')
    call comm_halo_free(halo)
    call comm_memory_free(comm_grid_comm(grid), u)
    call check(.not. associated(u), 'freed memory')
  end subroutine

  recursive subroutine several_fields(grid, origin, local)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_halo_t) :: halo
    complex(dp), target, asynchronous :: spinor(3, 4, local(1), local(2))
    real, target, asynchronous :: apart(local(1), local(2), 3, 2) ! three components, and a batch of two
    complex(dp), pointer :: shaped(:, :, :, :), whole_sites(:, :, :), flat(:)
    real, pointer :: ghost(:, :, :, :)
    real(dp) :: expected(local(1), 1), sign
    integer(c_size_t) :: bytes
    integer :: i, j, messages, kind
    do j = 1, 4
      do i = 1, 3
        spinor(i, j, :, :) = cmplx(sites(origin, local, lattice), i + 3*j, dp)
        apart(:, :, i, (j + 1)/2) = real(sites(origin, local, lattice))*i + (j + 1)/2
      end do
    end do
    call comm_halo_create(grid, halo, name='spinor', schedule=COMM_MERGED, &
                          fields=[comm_field_t(site_bytes=192, type=COMM_COMPLEX_DOUBLE), &
                                  comm_field_t(site_bytes=12, component_bytes=4, batch=2, ignores_phases=.true.)], &
                          boundary=[comm_boundary_t(), comm_boundary_t(phase=[-1, 0])])
    call comm_halo_select(halo, comm_face(1, +1))
    call comm_halo_start_fields(halo, [comm_array(spinor), comm_array(apart)])
    call comm_halo_wait(halo)
    expected = sites(origin + [0, local(2)], [local(1), 1], lattice)
    sign = merge(-1, 1, origin(2) + local(2) == lattice(2))
    call comm_halo_ghost(halo, comm_face(1, +1), shaped, site_shape=[3, 4], first=1)
    call check(all(lbound(shaped) == [1, 1, 1, local(2) + 1]), 'sites that count from 1')
    call check(all(shaped(2, 3, :, :) == sign*cmplx(expected, 11, dp)), 'a shaped site')
    call comm_halo_ghost(halo, comm_face(1, +1), whole_sites)
    call check(all(whole_sites(8, :, :) == shaped(2, 3, :, :)) .and. size(whole_sites, 1) == 12, 'a site as a list')
    call comm_halo_ghost(halo, comm_face(1, +1), flat)
    call check(all(flat == pack(shaped, .true.)), 'a flat ghost')
    call comm_halo_ghost(halo, comm_face(1, +1), ghost, field=1)
    call check(all(shape(ghost) == [local(1), 1, 3, 2]) .and. all(ghost(:, :, 3, 2) == 3*expected + 2), 'components')
    call comm_halo_traffic(halo, messages, bytes)
    call comm_halo_route(halo, comm_face(1, +1), kind)
    call check(bytes == merge(0, 216*local(1), kind == COMM_ROUTE_SELF), 'the traffic')
    call check(comm_halo_schedule(halo) == COMM_MERGED, 'the schedule')
    call comm_halo_abandon(halo)
  end subroutine

  recursive subroutine users_buffers(grid, origin, local)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_halo_t) :: halo
    type(comm_view_t) :: view
    real(dp), target, asynchronous :: u(local(1), local(2)), below(1, local(2))
    real(dp), pointer :: top(:, :)
    integer :: depths(2, 2), ierr
    logical :: done
    depths = reshape([1, 0, 0, 0], [2, 2])
    call comm_halo_create(grid, halo, site_bytes=8, depths=depths, ghosts=COMM_GHOSTS_USER, send_buffers=.true.)
    call comm_halo_set_ghost(halo, comm_face(0, -1), below(:, 2:), ierr)
    call refused(ierr, 'bytes, but needs')
    call comm_halo_set_ghost(halo, comm_face(0, -1), below)
    call comm_halo_send_buffer(halo, comm_face(0, +1), top)
    call comm_halo_send_view(halo, comm_face(0, +1), view)
    call check(all(lbound(top) == [local(1) - 1, 0]) .and. view%bytes == 8*local(2), 'a send buffer')
    top = sites(origin + lbound(top), shape(top), lattice)
    call comm_halo_start(halo)
    done = .false.
    do while (.not. done)
      call comm_halo_test(halo, done)
    end do
    call check(all(below == sites(origin - [1, 0], shape(below), lattice)), "the user's ghost")
    call comm_halo_free(halo)

    call comm_halo_create(grid, halo, site_bytes=8, type=COMM_DOUBLE, depths=depths, reversible=.true.)
    call comm_halo_ghost(halo, comm_face(0, -1), top)
    top = 5
    u = 1
    call comm_halo_start_reverse(halo, [comm_array(u)])
    call comm_halo_wait(halo)
    call check(all(u(local(1), :) == 6) .and. all(u(:local(1) - 1, :) == 1), 'a reverse exchange')
    call comm_halo_free(halo)
  end subroutine

  recursive subroutine by_parity(grid, origin, local)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_halo_t) :: halo
    type(comm_view_t) :: view
    real(dp), target, asynchronous :: u(local(1), local(2))
    real(dp), pointer :: box(:, :), flat(:)
    integer :: ierr, x
    u = sites(origin, local, lattice)
    call comm_halo_create(grid, halo, site_bytes=8, parity=COMM_ODD)
    call comm_halo_start(halo, u)
    call comm_halo_wait(halo)
    call comm_halo_ghost(halo, comm_face(1, -1), box, ierr)
    call refused(ierr, 'use a pointer of rank 1')
    call comm_halo_ghost(halo, comm_face(1, -1), flat)
    call comm_halo_view(halo, comm_face(1, -1), view)
    do x = modulo(sum(origin), 2), local(1) - 1, 2
      call check(flat(1 + comm_view_offset(view, [x, -1])/8) == site(origin(1) + x, origin(2) - 1, lattice), 'odd')
    end do
    call comm_halo_free(halo)
  end subroutine

  recursive subroutine vectors_and_tables(comm)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t) :: grid
    type(comm_halo_t) :: halo
    type(comm_field_t) :: fields(2)
    real(dp), target, asynchronous :: vectors(0:1, 3, 0:1, 0:2), backwards(0:11)
    integer, target :: places(12)
    real(dp), pointer :: ghost(:, :, :, :), plain(:, :)
    integer :: whole(2), origin(2), local(2), vector(2), lane, x, y
    whole = [4*comm_size(comm), 3]
    call comm_grid_create(comm, grid, lattice=whole, dims=[0, 1])
    call comm_grid_block(grid, origin, local)
    places = [(11 - x, x = 0, 11)]
    fields(1) = comm_field_t(site_bytes=24, type=COMM_DOUBLE)
    fields(1)%simd(1) = 2
    fields(2) = comm_field_t(site_bytes=8, places=c_loc(places))
    call comm_halo_create(grid, halo, fields=fields)
    do y = 0, 2
      do x = 0, 3
        vectors(x/2, :, mod(x, 2), y) = [1, 2, 3]*site(origin(1) + x, y, whole)
        backwards(places(1 + x + 4*y)) = site(origin(1) + x, y, whole)
      end do
    end do
    call comm_halo_start_fields(halo, [comm_array(vectors), comm_array(backwards)])
    call comm_halo_wait(halo)
    call comm_halo_ghost(halo, comm_face(0, +1), ghost)
    call comm_halo_locate(halo, [4, 1], vector, lane)
    call check(all([lbound(ghost), ubound(ghost), vector, lane] == [0, 1, 2, 0, 1, 3, 2, 2, 2, 1, 1]), 'ghost vectors')
    call check(all(ghost(:, 3, 2, 1) == 3*[site(origin(1) + 2, 1, whole), site(origin(1) + 4, 1, whole)]), 'lanes')
    call comm_halo_ghost(halo, comm_face(0, -1), plain, field=1)
    call check(all(plain == sites(origin - [1, 0], [1, 3], whole)), 'the ghosts of a field with a table')
    call comm_halo_free(halo)
    call comm_grid_free(grid)
  end subroutine

  recursive subroutine parallel_for(work, count)
    type(comm_work_t), intent(in) :: work
    integer, intent(in) :: count
    integer :: i
    !$omp parallel do num_threads(count)
    do i = 0, count - 1
      call comm_do_share(work, i)
    end do
  end subroutine

  recursive subroutine forgetful_for(work, count)
    type(comm_work_t), intent(in) :: work
    integer, intent(in) :: count
    call comm_do_share(work, count - 1)
  end subroutine

  recursive subroutine threads(grid, origin, local)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: origin(2), local(2)
    type(comm_t) :: comm
    type(comm_halo_t) :: halo
    real(dp), target, asynchronous :: u(-1:local(1), -1:local(2), 2)
    integer :: ierr, thread, count
    comm = comm_grid_comm(grid)
    call comm_set_threads(comm, ierr, forgetful_for, 2)
    call refused(ierr, 'comm_set_threads')
    call comm_set_threads(comm, run=parallel_for, count=2, min_bytes=1)
    call comm_halo_create(grid, halo, site_bytes=8, ghosts=COMM_GHOSTS_BORDER, corners=2)
    u = 0
    u(0:local(1) - 1, 0:local(2) - 1, :) = spread(sites(origin, local, lattice), 3, 2)
    call comm_halo_start(halo, u(:, :, 1))
    call comm_halo_wait(halo)
    !$omp parallel num_threads(2) private(thread, count, ierr)
    thread = 0
    count = 1
    !$ thread = omp_get_thread_num()
    !$ count = omp_get_num_threads()
    if (thread == 0) then
      call comm_threads_lead(comm, count)
      call comm_halo_start(halo, u(:, :, 2))
      call comm_halo_wait(halo)
      call comm_threads_dismiss(comm, ierr, comm_fail(COMM_ERR_STATE, 'from the leader'))
    else
      call comm_threads_help(comm, thread, count, ierr)
    end if
    call refused(ierr, 'from the leader')
    !$omp end parallel
    call check(all(u == spread(sites(origin - 1, local + 2, lattice), 3, 2)), 'exchanges on threads')
    call comm_halo_free(halo)
    call comm_set_threads(comm)
  end subroutine

  recursive subroutine refusals(grid, local)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: local(2)
    type(comm_halo_t) :: halo
    real(dp), target, asynchronous :: u(6, local(1), local(2))
    real, target, asynchronous :: singles(12, local(1), local(2))
    real(dp), pointer :: two(:, :), three(:, :, :), four(:, :, :, :)
    real, pointer :: single(:)
    integer :: ierr
    u = 0
    call comm_halo_create(grid, halo, ierr, site_bytes=8, local=local(:merge(1, 2, is_last(comm_grid_comm(grid)))))
    call refused_by_last(comm_grid_comm(grid), ierr, 'local has length 1; expected 2')
    call comm_halo_start(halo, u, ierr)
    call refused(ierr, 'comm_halo_start')
    call comm_halo_create(grid, halo, site_bytes=48, type=COMM_DOUBLE, &
                          boundary=[comm_boundary_t(open=.true.), comm_boundary_t()])
    call comm_halo_start(halo, u(:5, :, :), ierr)
    call refused(ierr, "field is a section that isn't contiguous")
    call comm_halo_start(halo, u(:, :, 2:), ierr)
    call refused(ierr, 'bytes, but needs')
    call comm_halo_start(halo, singles, ierr)
    call refused(ierr, 'field has single precision, but the stated type has double')
    call comm_halo_start_fields(halo, [comm_array(u), comm_array(u)], ierr)
    call refused(ierr, 'fields has length 2; expected 1')
    call comm_halo_start(halo, u(1, 1, 1)) ! a first element stands for its array
    call comm_halo_free(halo, ierr)
    call check(ierr == COMM_ERR_STATE, 'a refused free leaves the handle')
    call comm_halo_wait(halo)
    call comm_halo_ghost(halo, comm_face(0, -1), three)
    call check(associated(three) .eqv. any(comm_halo_origin(halo)*[1, 0] > 0), 'no ghost beyond an open edge')
    call comm_halo_ghost(halo, comm_face(1, -1), two, ierr)
    call refused(ierr, 'a site has 48 bytes')
    call check(.not. associated(two), 'a refused pointer')
    call comm_halo_ghost(halo, comm_face(1, -1), four, ierr)
    call refused(ierr, 'give site_shape')
    call comm_halo_ghost(halo, comm_face(1, -1), four, ierr, site_shape=[2, 2])
    call refused(ierr, 'a site has 48 bytes')
    call comm_halo_ghost(halo, comm_face(1, -1), single, ierr)
    call refused(ierr, 'the pointer has single precision')
    call comm_halo_ghost(halo, comm_face(1, -1), three, ierr, field=1)
    call refused(ierr, 'field')
    call comm_halo_free(halo)
    call comm_memory_allocate(comm_grid_comm(grid), three, [2**30, 2**30, 2**30], ierr)
    call refused(ierr, 'too much')
  end subroutine
end module
