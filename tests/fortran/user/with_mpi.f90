! A program that owns MPI, and hands latcomm a communicator from each of MPI's modules.
module hosted
  use checks
  implicit none

contains

  ! `comm` holds the ranks of one parity.
  subroutine use_half(comm, rank, ranks)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: rank, ranks
    integer :: total, i
    total = rank
    call comm_allreduce(comm, total, COMM_SUM)
    call check(total == sum([(i, i = mod(rank, 2), ranks - 1, 2)]), 'a sum over the adopted ranks')
  end subroutine

  subroutine with_integers(rank, ranks)
    use mpi
    integer, intent(in) :: rank, ranks
    type(comm_t) :: comm
    integer :: half, exported, outcome, ierr
    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), rank, half, ierr)
    call comm_mpi_adopt(half, comm)
    call use_half(comm, rank, ranks)
    call comm_mpi_export(comm, exported)
    call MPI_Comm_compare(half, exported, outcome, ierr)
    call check(outcome == MPI_CONGRUENT, 'an exported integer')
    call comm_finalize(comm)
    call comm_mpi_adopt(MPI_COMM_NULL, comm, ierr)
    call refused(ierr, 'MPI_COMM_NULL')
  end subroutine

  subroutine with_types(rank, ranks)
    use mpi_f08
    integer, intent(in) :: rank, ranks
    type(comm_t) :: comm
    type(MPI_Comm) :: half, exported
    integer :: outcome
    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), rank, half)
    call comm_mpi_adopt(half, comm, options=comm_options_t(timeout=60))
    call use_half(comm, rank, ranks)
    call comm_mpi_export(comm, exported)
    call MPI_Comm_compare(half, exported, outcome)
    call check(outcome == MPI_CONGRUENT, 'an exported type(MPI_Comm)')
    call comm_finalize(comm)
  end subroutine
end module

program with_mpi
  use hosted
  use mpi_f08
  implicit none
  type(comm_t) :: comm
  integer :: rank, ranks
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call with_integers(rank, ranks)
  call with_types(rank, ranks)
  call comm_init(comm)
  call check(comm_rank(comm) == rank, 'comm_init in a running MPI')
  call comm_finalize(comm)
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'passed'
end program
