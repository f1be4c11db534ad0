! Starting and ending, who is where, and making communicators from others: comm/communicator.h.
module latcomm_communicator
  use latcomm_base
  use latcomm_c
  use latcomm_support
  implicit none
  private
  public :: comm_abort, comm_backend_name, comm_clone, comm_counters_reset, comm_finalize, comm_free, &
            comm_global_rank, comm_host_count, comm_host_name, comm_host_of, comm_host_rank, comm_host_size, &
            comm_init, comm_main_t, comm_mpi_adopt, comm_mpi_export, comm_rank, comm_region_begin, comm_region_end, &
            comm_route, comm_run, comm_size, comm_split, comm_team, comm_translate

  abstract interface
    integer function comm_main_t(comm)
      import
      type(comm_t), intent(in) :: comm
    end function
  end interface

  ! Types with bind(c) are the same if their names and components are. So this is mpi_f08's type on any MPI, and the
  ! binding needs none of MPI's Fortran modules.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  interface comm_mpi_adopt
    module procedure adopt_integer, adopt_f08
  end interface

  interface comm_mpi_export
    module procedure export_integer, export_f08
  end interface

  type :: job_t
    procedure(comm_main_t), pointer, nopass :: rank_main
  end type

contains

  recursive function call_rank_main(comm, arg) result(status) bind(c, name='')
    type(c_ptr), value :: comm, arg
    integer(c_int) :: status
    type(job_t), pointer :: job
    call c_f_pointer(arg, job)
    status = job%rank_main(comm_t(comm))
  end function

  ! ierr gets the job's exit code. Without it, a job that failed stops the program with that code.
  recursive subroutine comm_run(rank_main, ierr, ranks, options)
    procedure(comm_main_t) :: rank_main
    integer, intent(out), optional :: ierr
    integer, intent(in), optional :: ranks
    type(comm_options_t), intent(in), optional :: options
    type(comm_options_t) :: chosen
    type(job_t), target :: job
    integer :: code
    if (present(options)) chosen = options
    if (present(ranks)) chosen%ranks = ranks
    job%rank_main => rank_main
    code = c_comm_run(c_null_ptr, c_null_ptr, chosen, c_funloc(call_rank_main), c_loc(job))
    if (present(ierr)) then
      ierr = code
    else if (code /= 0) then
      stop code, quiet=.true.
    end if
  end subroutine

  recursive subroutine comm_init(comm, ierr, options)
    type(comm_t), intent(out) :: comm
    integer, intent(out), optional :: ierr
    type(comm_options_t), intent(in), optional :: options
    call finish(c_comm_init(c_null_ptr, c_null_ptr, options, comm%ptr), ierr)
  end subroutine

  recursive subroutine adopt_integer(native, comm, ierr, options)
    integer, intent(in) :: native
    type(comm_t), intent(out) :: comm
    integer, intent(out), optional :: ierr
    type(comm_options_t), intent(in), optional :: options
    call finish(c_comm_adopt_fint(native, options, comm%ptr), ierr)
  end subroutine

  recursive subroutine export_integer(comm, native, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(out), target :: native
    integer, intent(out), optional :: ierr
    call finish(c_comm_export_fint(comm%ptr, c_loc(native)), ierr)
  end subroutine

  recursive subroutine adopt_f08(native, comm, ierr, options)
    type(MPI_Comm), intent(in) :: native
    type(comm_t), intent(out) :: comm
    integer, intent(out), optional :: ierr
    type(comm_options_t), intent(in), optional :: options
    call adopt_integer(native%MPI_VAL, comm, ierr, options)
  end subroutine

  recursive subroutine export_f08(comm, native, ierr)
    type(comm_t), intent(in) :: comm
    type(MPI_Comm), intent(out) :: native
    integer, intent(out), optional :: ierr
    call export_integer(comm, native%MPI_VAL, ierr)
  end subroutine

  recursive subroutine comm_finalize(comm, ierr)
    type(comm_t), intent(inout) :: comm
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_finalize(comm%ptr)
    if (status == COMM_OK) comm = comm_t()
    call finish(status, ierr)
  end subroutine

  recursive subroutine comm_abort(comm, exit_code)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: exit_code
    call c_comm_abort(comm%ptr, exit_code)
  end subroutine

  pure recursive integer function comm_rank(comm)
    type(comm_t), intent(in) :: comm
    comm_rank = c_comm_rank(comm%ptr)
  end function

  pure recursive integer function comm_size(comm)
    type(comm_t), intent(in) :: comm
    comm_size = c_comm_size(comm%ptr)
  end function

  pure recursive integer function comm_global_rank(comm)
    type(comm_t), intent(in) :: comm
    comm_global_rank = c_comm_global_rank(comm%ptr)
  end function

  pure recursive integer function comm_host_count(comm)
    type(comm_t), intent(in) :: comm
    comm_host_count = c_comm_host_count(comm%ptr)
  end function

  pure recursive integer function comm_host_rank(comm)
    type(comm_t), intent(in) :: comm
    comm_host_rank = c_comm_host_rank(comm%ptr)
  end function

  pure recursive integer function comm_host_size(comm)
    type(comm_t), intent(in) :: comm
    comm_host_size = c_comm_host_size(comm%ptr)
  end function

  pure recursive integer function comm_host_of(comm, rank)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: rank
    comm_host_of = c_comm_host_of(comm%ptr, rank)
  end function

  pure recursive function comm_host_name(comm, rank) result(text)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: rank
    character(length_of(c_comm_host_name(comm%ptr, rank))) :: text
    call copy_text(c_comm_host_name(comm%ptr, rank), text)
  end function

  pure recursive function comm_backend_name(comm) result(text)
    type(comm_t), intent(in) :: comm
    character(length_of(c_comm_backend_name(comm%ptr))) :: text
    call copy_text(c_comm_backend_name(comm%ptr), text)
  end function

  recursive subroutine comm_route(comm, peer, bytes, kind, ierr, reason)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: peer
    integer(c_size_t), intent(in) :: bytes
    integer, intent(out) :: kind
    integer, intent(out), optional :: ierr
    character(:), allocatable, intent(out), optional :: reason
    type(comm_route_t), target :: route
    call finish(c_comm_route(comm%ptr, peer, bytes, c_loc(route)), ierr)
    kind = route%kind
    if (present(reason)) call give_text(route%reason, reason)
  end subroutine

  recursive subroutine comm_split(comm, color, key, part, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: color, key
    type(comm_t), intent(out) :: part
    integer, intent(out), optional :: ierr
    call finish(c_comm_split(comm%ptr, color, key, part%ptr), ierr)
  end subroutine

  recursive subroutine comm_team(comm, members, team, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: members(:)
    type(comm_t), intent(out) :: team
    integer, intent(out), optional :: ierr
    call finish(c_comm_team(comm%ptr, members, size(members), team%ptr), ierr)
  end subroutine

  pure recursive integer function comm_translate(from, rank, to)
    type(comm_t), intent(in) :: from, to
    integer, intent(in) :: rank
    comm_translate = c_comm_translate(from%ptr, rank, to%ptr)
  end function

  recursive subroutine comm_free(comm, ierr)
    type(comm_t), intent(inout) :: comm
    integer, intent(out), optional :: ierr
    integer :: status
    status = c_comm_free(comm%ptr)
    if (status == COMM_OK) comm = comm_t()
    call finish(status, ierr)
  end subroutine

  recursive subroutine comm_clone(comm, clone, ierr, options)
    type(comm_t), intent(in) :: comm
    type(comm_t), intent(out) :: clone
    integer, intent(out), optional :: ierr
    type(comm_options_t), intent(in), optional :: options
    call finish(c_comm_clone(comm%ptr, options, clone%ptr), ierr)
  end subroutine

  recursive subroutine comm_region_begin(comm, name, ierr)
    type(comm_t), intent(in) :: comm
    character(*), intent(in) :: name
    integer, intent(out), optional :: ierr
    call finish(c_comm_region_begin(comm%ptr, c_text(name)), ierr)
  end subroutine

  recursive subroutine comm_region_end(comm, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(out), optional :: ierr
    call finish(c_comm_region_end(comm%ptr), ierr)
  end subroutine

  recursive subroutine comm_counters_reset(comm, ierr)
    type(comm_t), intent(in) :: comm
    integer, intent(out), optional :: ierr
    call finish(c_comm_counters_reset(comm%ptr), ierr)
  end subroutine
end module
