comm_sources(
  redistribute.c shift.c tiling.c transfer.c)
