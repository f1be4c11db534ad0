comm_sources(
  copy.c peer_copy.c pool.c settings.c)
