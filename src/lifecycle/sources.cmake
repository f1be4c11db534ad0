comm_sources(
  closing.c init.c opening.c run.c)
