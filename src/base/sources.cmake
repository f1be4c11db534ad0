comm_sources(
  copy.c cpus.c numa.c pages.c peer_copy.c pool.c settings.c spelling.c)
