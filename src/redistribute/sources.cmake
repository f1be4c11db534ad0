comm_sources(
  redistribute.c tiling.c transfer.c)
