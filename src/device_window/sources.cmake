comm_sources(
  DEVICE window.c
  NO_DEVICE no_cuda.c)
