module messages
  use checks
  implicit none
  private
  public :: test_messages

  type :: particle
    real(dp) :: mass
    integer :: charge
  end type

contains

  recursive subroutine test_messages(comm)
    type(comm_t), intent(in) :: comm
    integer :: up, down
    up = modulo(comm_rank(comm) + 1, comm_size(comm))
    down = modulo(comm_rank(comm) - 1, comm_size(comm))
    call faces(comm, down)
    call components(comm, up, down)
    call short_and_any(comm, up, down)
    call refusals(comm)
  end subroutine

  recursive subroutine free_all(requests)
    type(comm_request_t), intent(inout) :: requests(:)
    integer :: i
    do i = size(requests), 1, -1
      call comm_request_free(requests(i))
    end do
  end subroutine

  ! The arrays are filled after the declarations, so a copy that was made there would show.
  recursive subroutine faces(comm, down)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: down
    type(comm_grid_t) :: grid
    type(comm_request_t) :: requests(3)
    integer, target, asynchronous :: u(2, 3, 0:4, 2, 1, 1, 2), v(2, 3, 0:4, 2, 1, 1, 2)
    integer :: numbered(2, 3, 0:4, 2, 1, 1, 2), i
    logical :: done
    numbered = reshape([(i, i = 1, size(u))], shape(u))
    call comm_grid_create(comm, grid, ndim=1)
    call comm_declare_send_displaced(grid, u(:, :, 4, :, :, :, :), [+1], 0, requests(1))
    call comm_declare_recv_displaced(grid, u(:, :, 0, :, :, :, :), [-1], 0, requests(2))
    call comm_declare_group(comm, requests(1:2), requests(3))
    u = numbered + 1000*comm_rank(comm)
    call run(requests(3))
    call check(all(u(:, :, 0, :, :, :, :) == numbered(:, :, 4, :, :, :, :) + 1000*down), 'a strided face')
    call check(all(u(:, :, 1:, :, :, :, :) == numbered(:, :, 1:, :, :, :, :) + 1000*comm_rank(comm)), 'the rest')

    v = 0
    call comm_request_rebind(requests(2), v(:, :, 2, :, :, :, :))
    call comm_start(requests(3))
    done = .false.
    do while (.not. done)
      call comm_progress(comm)
      call comm_test(requests(3), done)
    end do
    call check(all(v(:, :, 2, :, :, :, :) == u(:, :, 0, :, :, :, :)) .and. count(v /= 0) == 24, 'a rebound buffer')
    call free_all(requests)
    call comm_grid_free(grid)
  end subroutine

  recursive subroutine components(comm, up, down)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: up, down
    type(comm_request_t) :: requests(3)
    type(particle), target, asynchronous :: particles(3)
    real(dp), target, asynchronous :: masses(3)
    call comm_declare_send(comm, particles%mass, up, 1, requests(1))
    call comm_declare_recv(comm, masses(3:1:-1), down, 1, requests(2))
    call comm_declare_group(comm, requests(1:2), requests(3))
    particles%mass = [1, 2, 3] + 10*comm_rank(comm)
    particles%charge = -1
    call run(requests(3))
    call check(all(masses == [3, 2, 1] + 10*down), 'a component of an array, into a reversed section')
    call free_all(requests)
  end subroutine

  recursive subroutine short_and_any(comm, up, down)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: up, down
    type(comm_request_t) :: requests(3)
    character(8), target, asynchronous :: sent, received
    integer(c_size_t) :: bytes
    integer :: first, second, third, kind
    sent = 'gauge'
    received = '........'
    call comm_declare_send(comm, sent(1:5), up, 2, requests(1))
    call comm_declare_recv(comm, received, down, 2, requests(3))
    call comm_request_allow_short(requests(3))
    call comm_request_skip_buffer_check(requests(1))
    call comm_start(requests(3))
    call comm_start(requests(1))
    call comm_wait_any(requests, first)
    call comm_wait_any(requests, second)
    call comm_wait_any(requests, third)
    call check(first*second == 3 .and. third == 0, 'places in a list count from 1')
    call comm_request_received(requests(3), bytes)
    call check(received == 'gauge...' .and. bytes == 5, 'a short message')
    call comm_request_route(requests(1), kind)
    call check((kind == COMM_ROUTE_SELF) .eqv. (up == comm_rank(comm)), 'its route')
    call comm_start(requests(3))
    call comm_request_abandon(requests(3))
    call free_all(requests)
  end subroutine

  recursive subroutine declare_assumed_size(comm, a, ierr)
    type(comm_t), intent(in) :: comm
    real, intent(inout), target :: a(4, *)
    integer, intent(out) :: ierr
    type(comm_request_t) :: request
    call comm_declare_send(comm, a, 0, 0, request, ierr)
  end subroutine

  recursive subroutine refusals(comm)
    type(comm_t), intent(in) :: comm
    type(comm_request_t) :: request
    real, target, asynchronous :: a(4, 4, 4)
    integer :: ierr, last
    call comm_declare_recv(comm, a(1:2, 1:2, :), 0, 0, request, ierr)
    call refused(ierr, "buffer is a section whose blocks aren't equally spaced")
    call declare_assumed_size(comm, a, ierr)
    call refused(ierr, 'assumed-size')
    call comm_declare_send(comm, a, 0, -1, request, ierr)
    call refused(ierr, 'comm_declare_send: rank ')
    call comm_start(request, ierr)
    call refused(ierr, 'comm_start')
    do last = 0, 2, 2 ! gfortran gives these empty sections the extents -2 and 0
      call comm_declare_send(comm, a(:, :, 3:last), COMM_NO_RANK, 0, request)
      call comm_request_rebind(request, a, ierr)
      call refused(ierr, 'but the message has 1 of 0')
      call comm_request_free(request)
    end do
  end subroutine
end module
