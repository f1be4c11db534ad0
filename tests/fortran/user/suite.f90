module all_cases
  use checks
  use collectives
  use grids
  use messages
  use moving
  use plans
  use sums
  implicit none

contains

  recursive integer function rank_main(comm)
    type(comm_t), intent(in) :: comm
    call test_grids(comm)
    call test_messages(comm)
    call test_collectives(comm)
    call test_sums(comm)
    call test_plans(comm)
    call test_moving(comm)
    call comm_barrier(comm)
    if (comm_rank(comm) == 0) print '(a)', 'passed'
    rank_main = COMM_OK
  end function

  ! Each thread has a sentence of its own length, which must not reach the others.
  recursive integer function fail_often(comm)
    type(comm_t), intent(in) :: comm
    integer :: i
    call check(comm_backend_name(comm) == 'single', 'threads in any build')
    call check(comm_size(comm) == 3, 'the number of threads')
    do i = 1, 20000
      call check(comm_fail(COMM_ERR_STATE, repeat('%', comm_rank(comm) + 1)//'  ') == COMM_ERR_STATE, 'comm_fail')
      call check(comm_error()//'|' == repeat('%', comm_rank(comm) + 1)//'|', 'the sentence of this thread')
    end do
    fail_often = merge(5, 0, comm_rank(comm) == 1)
  end function
end module

program suite
  use all_cases
  use latcomm_c, only: c_comm_backend_single
  implicit none
  integer :: code
  call check(comm_version() == COMM_VERSION_F, 'the version')
  call comm_run(fail_often, code, ranks=3, options=comm_options_t(backend=c_comm_backend_single()))
  call check(code == 5, 'the exit code')
  call comm_run(rank_main, options=comm_options_t(timeout=60))
end program
