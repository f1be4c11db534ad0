comm_sources(split.c)
