comm_sources(
  array.c gather.c grid_field.c movement.c movement_request.c patches.c redistribute.c routine.c shift.c site_lists.c
  DEVICE launch_cuda.c
  NO_DEVICE launch_no_cuda.c)
