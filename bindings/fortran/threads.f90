! Letting a rank's threads share its copying: comm/threads.h.
module latcomm_threads
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_do_share, comm_parallel_for_t, comm_set_threads, comm_threads_dismiss, comm_threads_help, &
            comm_threads_lead

  type, public :: comm_work_t
    private
    type(c_funptr) :: share
    type(c_ptr) :: work
  end type

  abstract interface
    ! Calls comm_do_share(work, i) once for each i from 0 to count - 1, on any threads.
    subroutine comm_parallel_for_t(work, count)
      import
      type(comm_work_t), intent(in) :: work
      integer, intent(in) :: count
    end subroutine

    subroutine share_t(work, index) bind(c)
      import
      type(c_ptr), value :: work
      integer(c_int), value :: index
    end subroutine
  end interface

contains

  recursive subroutine comm_do_share(work, index)
    type(comm_work_t), intent(in) :: work
    integer, intent(in) :: index
    procedure(share_t), pointer :: share
    call c_f_procpointer(work%share, share)
    call share(work%work, index)
  end subroutine

  ! The argument is the user's procedure itself, so that nothing has to be kept for it.
  recursive subroutine call_run(share, work, count, arg) bind(c, name='')
    type(c_funptr), value :: share, arg
    type(c_ptr), value :: work
    integer(c_int), value :: count
    procedure(comm_parallel_for_t), pointer :: run
    call c_f_procpointer(arg, run)
    call run(comm_work_t(share, work), count)
  end subroutine

  recursive subroutine comm_set_threads(comm, ierr, run, count, min_bytes)
    type(comm_t), intent(in) :: comm
    integer, intent(out), optional :: ierr
    procedure(comm_parallel_for_t), optional :: run
    integer, intent(in), optional :: count, min_bytes
    type(comm_threads_t) :: threads
    threads = comm_threads_t(count=or_zero(count), min_bytes=or_zero(min_bytes))
    if (present(run)) then
      threads%run = c_funloc(call_run)
      threads%arg = transfer(c_funloc(run), c_null_ptr)
    end if
    call finish(c_comm_set_threads(comm%ptr, threads), ierr)
  end subroutine

  recursive subroutine comm_threads_lead(comm, count, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: count
    integer, intent(out), optional :: ierr
    call finish(c_comm_threads_lead(comm%ptr, count), ierr)
  end subroutine

  ! `status`, by default COMM_OK, goes to ierr here and in the helping threads.
  recursive subroutine comm_threads_dismiss(comm, ierr, status)
    type(comm_t), intent(in) :: comm
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: status
    call finish(c_comm_threads_dismiss(comm%ptr, or_zero(status)), ierr)
  end subroutine

  recursive subroutine comm_threads_help(comm, thread, count, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: thread, count
    integer, intent(out), optional :: ierr
    call finish(c_comm_threads_help(comm%ptr, thread, count), ierr)
  end subroutine
end module
