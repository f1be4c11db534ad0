! Halo plans: comm/halo.h. Ghosts and send buffers as pointer arrays are in pointers.F90.
module latcomm_halo
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_face, comm_halo_abandon, comm_halo_create, comm_halo_free, comm_halo_lattice, comm_halo_local, &
            comm_halo_locate, comm_halo_origin, comm_halo_release, comm_halo_route, comm_halo_schedule, &
            comm_halo_select, comm_halo_send_view, comm_halo_set_ghost, comm_halo_start, comm_halo_start_fields, &
            comm_halo_start_release, comm_halo_start_reverse, comm_halo_test, comm_halo_test_faces, &
            comm_halo_traffic, comm_halo_view, comm_halo_wait, comm_halo_wait_any, comm_halo_wait_faces, &
            comm_halo_ways, comm_view_offset

  ! What a handle keeps of each field, to check arrays against and to shape pointers.
  type, bind(c) :: kept_field_t
    type(comm_field_t) :: layout
    integer(c_size_t) :: bytes
  end type

  interface
    subroutine comm_halo_start(halo, field, ierr) bind(c, name='lc_fortran_halo_start')
      import
      type(comm_halo_t), intent(in) :: halo
      type(*), intent(inout), optional, target, asynchronous :: field(..)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_halo_start_fields(halo, fields, ierr) bind(c, name='lc_fortran_halo_start_fields')
      import
      type(comm_halo_t), intent(in) :: halo
      type(comm_array_t), intent(in) :: fields(:)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_halo_start_reverse(halo, fields, ierr) bind(c, name='lc_fortran_halo_start_reverse')
      import
      type(comm_halo_t), intent(in) :: halo
      type(comm_array_t), intent(in) :: fields(:)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_halo_set_ghost(halo, region, buffer, ierr, field) bind(c, name='lc_fortran_halo_set_ghost')
      import
      type(comm_halo_t), intent(in) :: halo
      integer(c_int), value :: region
      type(*), intent(inout), target, asynchronous :: buffer(..)
      integer(c_int), intent(in), optional :: field
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface

contains

  pure recursive integer function comm_face(dim, side)
    integer, intent(in) :: dim, side
    comm_face = c_comm_face(dim, side)
  end function

  ! depths(1, d) is below and depths(2, d) above.
  recursive subroutine comm_halo_create(grid, halo, ierr, local, site_bytes, type, fields, depth, depths, corners, &
                                        parity, boundary, ghosts, schedule, ways, tune, send_buffers, reversible, &
                                        device, name, nccl)
    type(comm_grid_t), intent(in) :: grid
    type(comm_halo_t), intent(out) :: halo
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: local(:), site_bytes, type, depth, depths(:, :), corners, parity, ghosts
    integer, intent(in), optional :: schedule, ways(:), nccl
    type(comm_field_t), intent(in), optional :: fields(:)
    type(comm_boundary_t), intent(in), optional :: boundary(:)
    logical, intent(in), optional :: tune, send_buffers, reversible, device
    character(*), intent(in), optional :: name
    type(comm_halo_options_t) :: options
    type(comm_field_t), allocatable, target :: layouts(:)
    character(:), allocatable :: refusal
    character(:), allocatable, target :: label
    integer :: ndim, status
    ndim = c_comm_grid_ndim(grid%ptr)
    call take_list('local', local, ndim, options%local, refusal)
    call take_list('ways', ways, ndim, options%ways, refusal)
    options%site_bytes = or_zero(site_bytes)
    options%type = or_zero(type)
    options%depth = or_zero(depth)
    options%corners = or_zero(corners)
    options%parity = or_zero(parity)
    options%ghosts = or_zero(ghosts)
    options%schedule = or_zero(schedule)
    options%nccl = or_zero(nccl)
    if (present(tune)) options%tune = tune
    if (present(send_buffers)) options%send_buffers = send_buffers
    if (present(reversible)) options%reversible = reversible
    if (present(device)) options%device = device
    if (present(depths)) then
      call check_length('the first dimension of depths', size(depths, 1), 2, refusal)
      if (fits('the second dimension of depths', size(depths, 2), ndim, refusal)) options%depths(:, :ndim) = depths
    end if
    if (present(boundary)) then
      if (fits('boundary', size(boundary), ndim, refusal)) options%boundary(:ndim) = boundary
    end if
    if (present(name)) then
      label = c_text(name)
      options%name = c_loc(label)
    end if
    if (present(fields)) then
      allocate (layouts(size(fields)), source=fields)
      options%field_count = size(fields)
      if (size(fields) > 0) options%fields = c_loc(layouts)
      if (size(fields) == 0) refusal = 'fields is empty'
    else
      allocate (layouts(1), source=comm_field_t(site_bytes=options%site_bytes, type=options%type))
    end if
    if (allocated(refusal)) options%size = 0 ! so that the call fails on all ranks
    status = c_comm_halo_create(grid%ptr, options, halo%ptr)
    if (status == COMM_OK) call remember(halo, grid, layouts)
    call conclude(c_comm_grid_comm(grid%ptr), 'comm_halo_create', refusal, status, ierr)
  end subroutine

  recursive subroutine remember(halo, grid, layouts)
    type(comm_halo_t), intent(inout) :: halo
    type(comm_grid_t), intent(in) :: grid
    type(comm_field_t), intent(in) :: layouts(:)
    type(kept_field_t), pointer :: kept(:)
    type(comm_view_t) :: view
    integer :: i
    allocate (kept(size(layouts)))
    do i = 1, size(layouts)
      call comm_halo_view(halo, COMM_WHOLE_FIELD, view, field=i - 1)
      kept(i) = kept_field_t(layouts(i), view%bytes)
    end do
    halo = comm_halo_t(halo%ptr, c_comm_grid_comm(grid%ptr), c_loc(kept), size(kept), c_comm_grid_ndim(grid%ptr))
  end subroutine

  recursive subroutine forget(halo)
    type(comm_halo_t), intent(inout) :: halo
    type(kept_field_t), pointer :: kept(:)
    if (.not. c_associated(halo%ptr)) return
    call c_f_pointer(halo%fields, kept, [halo%field_count])
    deallocate (kept)
    halo = comm_halo_t()
  end subroutine

  recursive subroutine comm_halo_free(halo, ierr)
    type(comm_halo_t), intent(inout) :: halo
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_halo_free(halo%ptr)
    if (status /= COMM_ERR_STATE) call forget(halo) ! a late failure on the GPU frees it too
    call finish(status, ierr)
  end subroutine

  recursive subroutine comm_halo_abandon(halo, ierr)
    type(comm_halo_t), intent(inout) :: halo
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_halo_abandon(halo%ptr)
    if (status == COMM_OK .or. status == COMM_ERR_IN_USE) call forget(halo)
    call finish(status, ierr)
  end subroutine

  recursive subroutine comm_halo_wait(halo, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_wait(halo%ptr), ierr)
  end subroutine

  recursive subroutine comm_halo_test(halo, done, ierr)
    type(comm_halo_t), intent(in) :: halo
    logical, intent(out) :: done
    integer, intent(out), optional :: ierr
    logical(c_bool), target :: flag
    flag = .false.
    call finish(c_comm_halo_test(halo%ptr, c_loc(flag)), ierr)
    done = flag
  end subroutine

  recursive subroutine comm_halo_wait_faces(halo, faces, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: faces
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_wait_faces(halo%ptr, faces), ierr)
  end subroutine

  recursive subroutine comm_halo_test_faces(halo, faces, arrived, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: faces
    integer, intent(out), target :: arrived
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_test_faces(halo%ptr, faces, c_loc(arrived)), ierr)
  end subroutine

  recursive subroutine comm_halo_wait_any(halo, faces, arrived, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: faces
    integer, intent(out), target :: arrived
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_wait_any(halo%ptr, faces, c_loc(arrived)), ierr)
  end subroutine

  recursive subroutine comm_halo_release(halo, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_release(halo%ptr), ierr)
  end subroutine

  recursive subroutine comm_halo_start_release(halo, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_start_release(halo%ptr), ierr)
  end subroutine

  recursive subroutine comm_halo_select(halo, faces, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: faces
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_select(halo%ptr, faces), ierr)
  end subroutine

  recursive subroutine comm_halo_view(halo, region, view, ierr, field)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: region
    type(comm_view_t), intent(out), target :: view
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: field
    call finish(c_comm_halo_view(halo%ptr, or_zero(field), region, c_loc(view)), ierr)
  end subroutine

  recursive subroutine comm_halo_send_view(halo, region, view, ierr, field)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: region
    type(comm_view_t), intent(out), target :: view
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: field
    call finish(c_comm_halo_send_view(halo%ptr, or_zero(field), region, c_loc(view)), ierr)
  end subroutine

  ! In bytes. Coordinates that x lacks are 0.
  pure recursive integer(c_ptrdiff_t) function comm_view_offset(view, x)
    type(comm_view_t), intent(in) :: view
    integer, intent(in) :: x(:)
    integer(c_int) :: site(COMM_MAX_DIMS)
    site = 0
    site(:min(size(x), COMM_MAX_DIMS)) = x(:min(size(x), COMM_MAX_DIMS))
    comm_view_offset = c_comm_view_offset(view, site)
  end function

  recursive subroutine comm_halo_locate(halo, x, vector, simd_lane, ierr, field)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: x(:)
    integer, intent(out) :: vector(:)
    integer, intent(out), target :: simd_lane
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: field
    integer(c_int), target :: site(COMM_MAX_DIMS), found(COMM_MAX_DIMS)
    character(:), allocatable :: refusal
    integer :: status
    site = 0
    found = 0
    call take_list('x', x, halo%ndim, site, refusal)
    status = c_comm_halo_locate(halo%ptr, or_zero(field), site, c_loc(found), c_loc(simd_lane))
    call give_list('vector', found, halo%ndim, vector, refusal)
    call conclude(halo%comm, 'comm_halo_locate', refusal, status, ierr)
  end subroutine

  recursive subroutine comm_halo_route(halo, region, kind, ierr, reason)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(in) :: region
    integer, intent(out) :: kind
    integer, intent(out), optional :: ierr
    character(:), allocatable, intent(out), optional :: reason
    type(comm_route_t), target :: route
    call finish(c_comm_halo_route(halo%ptr, region, c_loc(route)), ierr)
    kind = route%kind
    if (present(reason)) call give_text(route%reason, reason)
  end subroutine

  pure recursive integer function comm_halo_schedule(halo)
    type(comm_halo_t), intent(in) :: halo
    comm_halo_schedule = c_comm_halo_schedule(halo%ptr)
  end function

  recursive subroutine comm_halo_traffic(halo, messages, bytes, ierr)
    type(comm_halo_t), intent(in) :: halo
    integer, intent(out), target :: messages
    integer(c_size_t), intent(out), target :: bytes
    integer, intent(out), optional :: ierr
    call finish(c_comm_halo_traffic(halo%ptr, c_loc(messages), c_loc(bytes)), ierr)
  end subroutine

  pure recursive function comm_halo_ways(halo) result(list)
    type(comm_halo_t), intent(in) :: halo
    integer, allocatable :: list(:)
    list = integers_at(c_comm_halo_ways(halo%ptr), halo%ndim)
  end function

  pure recursive function comm_halo_origin(halo) result(list)
    type(comm_halo_t), intent(in) :: halo
    integer, allocatable :: list(:)
    list = integers_at(c_comm_halo_origin(halo%ptr), halo%ndim)
  end function

  pure recursive function comm_halo_local(halo) result(list)
    type(comm_halo_t), intent(in) :: halo
    integer, allocatable :: list(:)
    list = integers_at(c_comm_halo_local(halo%ptr), halo%ndim)
  end function

  pure recursive function comm_halo_lattice(halo) result(list)
    type(comm_halo_t), intent(in) :: halo
    integer, allocatable :: list(:)
    list = integers_at(c_comm_halo_lattice(halo%ptr), halo%ndim)
  end function
end module
