comm_sources(
  checked.c envelope.c large.c self.c shm.c tagged.c)
