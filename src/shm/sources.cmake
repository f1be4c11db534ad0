comm_sources(
  heap.c pages.c ring.c segment.c)
