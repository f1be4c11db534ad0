! Rank 1 fails in the way that $CASE names, with no ierr, while rank 0 waits for it.
module failing
  use latcomm
  implicit none

contains

  recursive integer function rank_main(comm) result(status)
    type(comm_t), intent(in) :: comm
    type(comm_request_t) :: request
    real, target :: a(4)
    character(16) :: name
    call get_environment_variable('CASE', name)
    a = 0
    status = COMM_OK
    if (comm_rank(comm) == 0) then
      call comm_barrier(comm, status)
    else if (name == 'returned') then
      status = comm_fail(COMM_ERR_STATE, 'the solver diverged')
    else if (name == 'code') then
      print '(a)', 'rank 1 was here'
      status = 7
    else
      if (name == 'library') call comm_declare_send(comm, a, 99, 0, request)
      if (name == 'binding') call comm_allreduce(comm, a(::2), COMM_SUM)
      print '(a)', 'went on'
    end if
  end function
end module

program stops
  use failing
  implicit none
  call comm_run(rank_main)
  print '(a)', 'went on'
end program
