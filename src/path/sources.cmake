comm_sources(
  attach.c checked.c envelope.c large.c pending.c rendezvous.c
  self.c shm.c tagged.c tags.c)
