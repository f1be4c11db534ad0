! latcomm for Fortran. docs/fortran.md gives the conventions, and the C headers say what each call does.
module latcomm
  use latcomm_constants
  use latcomm_c, only: comm_boundary_t, comm_exact_t, comm_field_t, comm_located_t, comm_options_t, comm_piece_t, &
                       comm_user_op_t, comm_view_t
  use latcomm_base
  use latcomm_collective
  use latcomm_communicator
  use latcomm_exact
  use latcomm_grid
  use latcomm_halo
  use latcomm_message
  use latcomm_pointers
  use latcomm_redistribute
  use latcomm_threads
  implicit none
end module
