comm_sources(
  create.c exchange.c field_memory.c query.c tuning.c
  DEVICE gpu.c
  NO_DEVICE no_cuda.c)
