comm_sources(
  DEVICE exchange.c launch_table.c plan.c)
