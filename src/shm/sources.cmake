comm_sources(
  heap.c ring.c segment.c)
