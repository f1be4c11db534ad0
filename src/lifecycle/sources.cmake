comm_sources(
  init.c opening.c run.c split.c)
