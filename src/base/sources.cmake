comm_sources(
  buffer.c copy.c cpus.c error.c numa.c pages.c peer_copy.c pool.c settings.c spelling.c)
