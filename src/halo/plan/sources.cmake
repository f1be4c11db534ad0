comm_sources(
  arrays.c forecast.c gateways.c hops.c options.c plan.c program.c)
