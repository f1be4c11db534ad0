comm_sources(combine.c schedule.c shm_collective.c shm_short.c)
