comm_sources(
  communicator.c error.c family.c registry.c shared.c wait.c watchdog.c)
