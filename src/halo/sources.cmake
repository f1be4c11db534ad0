comm_sources(
  exchange.c faults.c field_memory.c forecast.c halo.c hops.c loans.c options.c program.c query.c ways.c
  NO_DEVICE no_cuda.c)
