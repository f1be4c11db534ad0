comm_sources(
  copy.c cpus.c error.c numa.c pages.c peer_copy.c pool.c settings.c spelling.c)
