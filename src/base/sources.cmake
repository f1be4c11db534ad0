comm_sources(
  copy.c cpus.c peer_copy.c pool.c settings.c)
