comm_sources(
  DEVICE attach.c choose.c
  NO_DEVICE no_cuda.c)
