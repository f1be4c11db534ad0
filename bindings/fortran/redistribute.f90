! Moving whole fields: comm/redistribute.h. `forward` and `back` are optional, and `lattice` defaults to the grid's.
module latcomm_redistribute
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_declare_gather_field, comm_declare_gather_sites, comm_declare_redistribution, comm_declare_shift, &
            comm_declare_split_fields, comm_piece, comm_request_rebind_fields

  interface
    subroutine comm_declare_shift(grid, displacement, from, to, forward, back, ierr, &
        site_bytes, type, local, parity, layout, to_layout, boundary) bind(c, name='lc_fortran_declare_shift')
      import
      type(comm_grid_t), intent(in) :: grid
      integer(c_int), intent(in) :: displacement(:)
      type(*), intent(inout), target, asynchronous :: from(..), to(..)
      type(comm_request_t), intent(out), optional :: forward, back
      integer(c_int), intent(out), optional :: ierr
      integer(c_int), intent(in), optional :: site_bytes, type, local(:), parity
      type(comm_field_t), intent(in), optional :: layout, to_layout
      type(comm_boundary_t), intent(in), optional :: boundary(:)
    end subroutine

    ! sites(:, i) are the global coordinates of site i of `to`.
    subroutine comm_declare_gather_sites(grid, sites, from, to, forward, back, ierr, &
        site_bytes, type, local, parity, layout, to_layout, boundary) bind(c, name='lc_fortran_declare_gather_sites')
      import
      type(comm_grid_t), intent(in) :: grid
      integer(c_int), intent(in) :: sites(:, :)
      type(*), intent(inout), target, asynchronous :: from(..), to(..)
      type(comm_request_t), intent(out), optional :: forward, back
      integer(c_int), intent(out), optional :: ierr
      integer(c_int), intent(in), optional :: site_bytes, type, local(:), parity
      type(comm_field_t), intent(in), optional :: layout, to_layout
      type(comm_boundary_t), intent(in), optional :: boundary(:)
    end subroutine

    subroutine comm_request_rebind_fields(request, ierr, from, to) bind(c, name='lc_fortran_request_rebind_fields')
      import
      type(comm_request_t), intent(in) :: request
      integer(c_int), intent(out), optional :: ierr
      type(comm_array_t), intent(in), optional :: from(:), to(:)
    end subroutine

    ! The array's last dimensions, one for each entry of origin, are the box. Those before them make up a site.
    function comm_piece(array, origin, ierr, field) bind(c, name='lc_fortran_piece')
      import
      type(*), intent(inout), target, asynchronous :: array(..)
      integer(c_int), intent(in) :: origin(:)
      integer(c_int), intent(out), optional :: ierr
      integer(c_int), intent(in), optional :: field
      type(comm_piece_t) :: comm_piece
    end function

    subroutine comm_declare_split_fields(grid, sub_grid, site_bytes, fields, sub_field, forward, back, ierr, lattice) &
        bind(c, name='lc_fortran_declare_split_fields')
      import
      type(comm_grid_t), intent(in) :: grid, sub_grid
      integer(c_int), value :: site_bytes
      type(comm_array_t), intent(in) :: fields(:)
      type(*), intent(inout), target, asynchronous :: sub_field(..)
      type(comm_request_t), intent(out), optional :: forward, back
      integer(c_int), intent(in), optional :: lattice(:)
      integer(c_int), intent(out), optional :: ierr
    end subroutine

    subroutine comm_declare_gather_field(grid, site_bytes, field, root, whole, forward, back, ierr, lattice) &
        bind(c, name='lc_fortran_declare_gather_field')
      import
      type(comm_grid_t), intent(in) :: grid
      integer(c_int), value :: site_bytes, root
      type(*), intent(inout), target, asynchronous :: field(..)
      type(*), intent(inout), optional, target, asynchronous :: whole(..)
      type(comm_request_t), intent(out), optional :: forward, back
      integer(c_int), intent(in), optional :: lattice(:)
      integer(c_int), intent(out), optional :: ierr
    end subroutine
  end interface

contains

  recursive subroutine comm_declare_redistribution(comm, lattice, site_bytes, held, wanted, forward, back, ierr, &
                                                   field_count, type, parity, repeats)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: lattice(:), site_bytes
    type(comm_piece_t), intent(in), contiguous, target :: held(:), wanted(:)
    type(comm_request_t), intent(out), optional, target :: forward, back
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: field_count, type, parity
    logical, intent(in), optional :: repeats
    type(comm_redistribution_options_t) :: options
    type(c_ptr), pointer :: forward_ptr, back_ptr
    character(:), allocatable :: refusal
    options = comm_redistribution_options_t(ndim=size(lattice), site_bytes=site_bytes, held_count=size(held), &
                                            wanted_count=size(wanted), field_count=or_zero(field_count), &
                                            type=or_zero(type), parity=or_zero(parity))
    if (present(repeats)) options%repeats = repeats
    call take_list('lattice', lattice, options%ndim, options%lattice, refusal)
    if (size(held) > 0) options%held = c_loc(held)
    if (size(wanted) > 0) options%wanted = c_loc(wanted)
    nullify (forward_ptr, back_ptr) ! which passes them as absent
    if (present(forward)) forward_ptr => forward%ptr
    if (present(back)) back_ptr => back%ptr
    call finish(c_comm_declare_redistribution(comm%ptr, options, forward_ptr, back_ptr), ierr)
  end subroutine
end module
