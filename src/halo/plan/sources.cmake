comm_sources(
  forecast.c hops.c options.c plan.c program.c)
