! Process grids: comm/grid.h. A list has one entry per dimension of the grid, with x first.
module latcomm_grid
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_grid_block, comm_grid_comm, comm_grid_coords, comm_grid_coords_of, comm_grid_create, &
            comm_grid_dims, comm_grid_fallback_reason, comm_grid_free, comm_grid_is_partitioned, &
            comm_grid_is_periodic, comm_grid_lattice, comm_grid_ndim, comm_grid_neighbor, comm_grid_rank_of, &
            comm_grid_split, comm_rank_map_t

  abstract interface
    integer function comm_rank_map_t(coords)
      integer, intent(in) :: coords(:)
    end function
  end interface

  type :: map_t
    procedure(comm_rank_map_t), pointer, nopass :: rank_of
    integer :: ndim
  end type

contains

  recursive function call_rank_of(coords, arg) result(rank) bind(c, name='')
    integer(c_int), intent(in) :: coords(*)
    type(c_ptr), value :: arg
    integer(c_int) :: rank
    type(map_t), pointer :: map
    call c_f_pointer(arg, map)
    rank = map%rank_of(coords(:map%ndim))
  end function

  ! ndim defaults to the length of lattice, or else of dims.
  recursive subroutine comm_grid_create(comm, grid, ierr, ndim, dims, lattice, open, loopback, order, rank_of, &
                                        multiple, even)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t), intent(out) :: grid
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: ndim, dims(:), lattice(:), order, multiple(:)
    logical, intent(in), optional :: open(:), loopback(:), even
    procedure(comm_rank_map_t), optional :: rank_of
    type(comm_grid_options_t) :: options
    type(map_t), target :: map
    character(:), allocatable :: refusal
    if (present(dims)) options%ndim = size(dims)
    if (present(lattice)) options%ndim = size(lattice)
    if (present(ndim)) options%ndim = ndim
    call take_list('dims', dims, options%ndim, options%dims, refusal)
    call take_list('lattice', lattice, options%ndim, options%lattice, refusal)
    call take_list('open', open, options%ndim, options%open, refusal)
    call take_list('loopback', loopback, options%ndim, options%loopback, refusal)
    call take_list('multiple', multiple, options%ndim, options%multiple, refusal)
    if (present(even)) options%even = even
    if (present(order)) options%order = order
    if (present(rank_of)) then
      map%rank_of => rank_of
      map%ndim = options%ndim
      options%rank_of = c_funloc(call_rank_of)
      options%rank_of_arg = c_loc(map)
    end if
    if (allocated(refusal)) options%size = 0 ! so that the call fails on all ranks
    call conclude(comm%ptr, 'comm_grid_create', refusal, c_comm_grid_create(comm%ptr, options, grid%ptr), ierr)
  end subroutine

  recursive subroutine comm_grid_split(grid, parts, sub_grid, ierr, index)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: parts(:)
    type(comm_grid_t), intent(out) :: sub_grid
    integer, intent(out), optional :: ierr, index
    integer(c_int), target :: list(COMM_MAX_DIMS), number
    character(:), allocatable :: refusal
    list = 0 ! which fails on all ranks, if parts is refused
    number = -1
    call take_list('parts', parts, comm_grid_ndim(grid), list, refusal)
    call conclude(c_comm_grid_comm(grid%ptr), 'comm_grid_split', refusal, &
                  c_comm_grid_split(grid%ptr, list, sub_grid%ptr, c_loc(number)), ierr)
    if (present(index)) index = number
  end subroutine

  recursive subroutine comm_grid_free(grid, ierr)
    type(comm_grid_t), intent(inout) :: grid
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_grid_free(grid%ptr)
    if (status == COMM_OK) grid = comm_grid_t()
    call finish(status, ierr)
  end subroutine

  pure recursive type(comm_t) function comm_grid_comm(grid)
    type(comm_grid_t), intent(in) :: grid
    comm_grid_comm%ptr = c_comm_grid_comm(grid%ptr)
  end function

  pure recursive integer function comm_grid_ndim(grid)
    type(comm_grid_t), intent(in) :: grid
    comm_grid_ndim = c_comm_grid_ndim(grid%ptr)
  end function

  pure recursive function comm_grid_dims(grid) result(list)
    type(comm_grid_t), intent(in) :: grid
    integer, allocatable :: list(:)
    list = integers_at(c_comm_grid_dims(grid%ptr), comm_grid_ndim(grid))
  end function

  pure recursive function comm_grid_coords(grid) result(list)
    type(comm_grid_t), intent(in) :: grid
    integer, allocatable :: list(:)
    list = integers_at(c_comm_grid_coords(grid%ptr), comm_grid_ndim(grid))
  end function

  pure recursive function comm_grid_lattice(grid) result(list)
    type(comm_grid_t), intent(in) :: grid
    integer, allocatable :: list(:)
    list = integers_at(c_comm_grid_lattice(grid%ptr), comm_grid_ndim(grid))
  end function

  pure recursive logical function comm_grid_is_periodic(grid, dim)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: dim
    comm_grid_is_periodic = c_comm_grid_is_periodic(grid%ptr, dim)
  end function

  pure recursive logical function comm_grid_is_partitioned(grid, dim)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: dim
    comm_grid_is_partitioned = c_comm_grid_is_partitioned(grid%ptr, dim)
  end function

  pure recursive function comm_grid_fallback_reason(grid) result(text)
    type(comm_grid_t), intent(in) :: grid
    character(length_of(c_comm_grid_fallback_reason(grid%ptr))) :: text
    call copy_text(c_comm_grid_fallback_reason(grid%ptr), text)
  end function

  recursive subroutine comm_grid_rank_of(grid, coords, rank, ierr)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: coords(:)
    integer, intent(out), target :: rank
    integer, intent(out), optional :: ierr
    integer(c_int) :: list(COMM_MAX_DIMS)
    character(:), allocatable :: refusal
    list = 0
    call take_list('coords', coords, comm_grid_ndim(grid), list, refusal)
    call conclude(c_comm_grid_comm(grid%ptr), 'comm_grid_rank_of', refusal, &
                  c_comm_grid_rank_of(grid%ptr, list, c_loc(rank)), ierr)
  end subroutine

  recursive subroutine comm_grid_coords_of(grid, rank, coords, ierr)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: rank
    integer, intent(out) :: coords(:)
    integer, intent(out), optional :: ierr
    integer(c_int), target :: list(COMM_MAX_DIMS)
    character(:), allocatable :: refusal
    integer :: status
    list = 0
    status = c_comm_grid_coords_of(grid%ptr, rank, c_loc(list))
    call give_list('coords', list, comm_grid_ndim(grid), coords, refusal)
    call conclude(c_comm_grid_comm(grid%ptr), 'comm_grid_coords_of', refusal, status, ierr)
  end subroutine

  recursive subroutine comm_grid_neighbor(grid, dim, steps, rank, ierr)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(in) :: dim, steps
    integer, intent(out), target :: rank
    integer, intent(out), optional :: ierr
    call finish(c_comm_grid_neighbor(grid%ptr, dim, steps, c_loc(rank)), ierr)
  end subroutine

  ! rank defaults to this one, and lattice to the grid's.
  recursive subroutine comm_grid_block(grid, origin, local, ierr, rank, lattice)
    type(comm_grid_t), intent(in) :: grid
    integer, intent(out) :: origin(:), local(:)
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: rank, lattice(:)
    integer(c_int), target :: first(COMM_MAX_DIMS), extent(COMM_MAX_DIMS), sites(COMM_MAX_DIMS)
    character(:), allocatable :: refusal
    integer :: status, owner
    first = 0
    extent = 0
    sites = 0
    owner = c_comm_rank(c_comm_grid_comm(grid%ptr))
    if (present(rank)) owner = rank
    if (present(lattice)) then
      call take_list('lattice', lattice, comm_grid_ndim(grid), sites, refusal)
      status = c_comm_grid_block(grid%ptr, sites, owner, c_loc(first), c_loc(extent))
    else
      status = c_comm_grid_block(grid%ptr, a3=owner, a4=c_loc(first), a5=c_loc(extent))
    end if
    call give_list('origin', first, comm_grid_ndim(grid), origin, refusal)
    call give_list('local', extent, comm_grid_ndim(grid), local, refusal)
    call conclude(c_comm_grid_comm(grid%ptr), 'comm_grid_block', refusal, status, ierr)
  end subroutine
end module
