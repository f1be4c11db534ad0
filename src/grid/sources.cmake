comm_sources(
  grid.c numbering.c placement.c)
