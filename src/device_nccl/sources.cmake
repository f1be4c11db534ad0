comm_sources(
  DEVICE nccl.c order.c
  NCCL library.c
  NO_NCCL no_library.c)
