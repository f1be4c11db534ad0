! On a GPU, a free may report a failure although it has freed the handle. The linker's --wrap makes both frees do that.
program late
  use latcomm
  use, intrinsic :: iso_c_binding, only: c_associated
  implicit none
  type(comm_t) :: comm
  type(comm_grid_t) :: grid
  type(comm_halo_t) :: halo
  type(comm_request_t) :: request
  integer, target, asynchronous :: buffer
  integer :: ierr
  call comm_init(comm)
  call comm_grid_create(comm, grid, lattice=[4])
  call comm_halo_create(grid, halo, site_bytes=8)
  call comm_halo_free(halo, ierr)
  if (ierr /= COMM_ERR_DEVICE .or. c_associated(halo%ptr)) error stop 'the plan is freed, but not null'
  call comm_declare_send(comm, buffer, 0, 0, request)
  call comm_request_free(request, ierr)
  if (ierr /= COMM_ERR_DEVICE .or. c_associated(request%ptr)) error stop 'the request is freed, but not null'
  call comm_grid_free(grid)
  call comm_finalize(comm)
  print '(a)', 'passed'
end program

integer(c_int) function free_plan(halo) bind(c, name='__wrap_comm_halo_free')
  use latcomm_c
  use latcomm, only: COMM_ERR_DEVICE
  type(c_ptr), value :: halo
  free_plan = c_comm_halo_abandon(halo)
  if (free_plan == 0) free_plan = COMM_ERR_DEVICE
end function

integer(c_int) function free_request(request) bind(c, name='__wrap_comm_request_free')
  use latcomm_c
  use latcomm, only: COMM_ERR_DEVICE
  type(c_ptr), value :: request
  free_request = c_comm_request_abandon(request)
  if (free_request == 0) free_request = COMM_ERR_DEVICE
end function
