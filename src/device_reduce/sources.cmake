comm_sources(
  DEVICE create.c reduce.c reduce_kernel.cu)
