comm_sources(
  DEVICE create.c links.c monitor.c)
