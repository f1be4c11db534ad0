comm_sources(
  backend.c communicator.c error.c family.c kept.c liveness.c progress_thread.c registry.c shared.c threads.c wait.c
  watchdog.c)
