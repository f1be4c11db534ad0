comm_sources(
  lanes.c lanes_create.c tags.c)
