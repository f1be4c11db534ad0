comm_sources(
  forecast.c gateways.c hops.c options.c plan.c program.c)
