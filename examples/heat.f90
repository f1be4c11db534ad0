! heat.c in Fortran: a plate that is held hot along one edge and cold along the others. Each rank's array has a border
! of ghosts. A plan leaves ghosts beyond an open edge alone, so those hold the fixed temperatures.
module plate
  use, intrinsic :: iso_fortran_env, only: real64
  use latcomm
  implicit none
  integer, parameter :: nx = 37, ny = 23, steps = 200, hot = 100

contains

  ! Ranks may be threads, so what they run is recursive, and gives no variable an initial value in its declaration.
  recursive subroutine diffuse(next, now)
    real(real64), intent(inout) :: next(-1:, -1:)
    real(real64), intent(in) :: now(-1:, -1:)
    integer :: x, y
    do y = 0, ubound(now, 2) - 1
      do x = 0, ubound(now, 1) - 1 ! the parentheses fix the order of the additions, and so the last bit
        next(x, y) = ((((now(x - 1, y) + now(x + 1, y)) + now(x, y - 1)) + now(x, y + 1)) + 4*now(x, y))/8
      end do
    end do
  end subroutine

  recursive integer function rank_main(comm) result(status)
    type(comm_t), intent(in) :: comm
    type(comm_grid_t) :: grid
    type(comm_halo_t) :: halo
    type(comm_exact_t) :: heat
    real(real64), allocatable, target, asynchronous :: plates(:, :, :)
    integer :: origin(2), local(2), step

    call comm_grid_create(comm, grid, lattice=[nx, ny], open=[.true., .true.])
    call comm_halo_create(grid, halo, site_bytes=8, ghosts=COMM_GHOSTS_BORDER)
    call comm_grid_block(grid, origin, local)
    allocate (plates(-1:local(1), -1:local(2), 0:1), source=0.0_real64)
    if (origin(2) == 0) plates(0:local(1) - 1, -1, :) = hot

    do step = 0, steps - 1
      call comm_halo_start(halo, plates(:, :, mod(step, 2))) ! one plan serves both arrays
      call comm_halo_wait(halo)
      call diffuse(plates(:, :, mod(step + 1, 2)), plates(:, :, mod(step, 2)))
    end do

    call comm_exact_add(heat, plates(0:local(1) - 1, 0:local(2) - 1, mod(steps, 2)))
    call comm_exact_allreduce(comm, heat)
    if (comm_rank(comm) == 0) print '(a, g0.17)', 'heat ', comm_exact_double(heat)
    call comm_halo_free(halo)
    call comm_grid_free(grid)
    status = COMM_OK
  end function
end module

program heat
  use latcomm
  use plate
  implicit none
  call comm_run(rank_main)
end program
