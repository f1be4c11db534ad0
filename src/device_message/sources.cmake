comm_sources(
  DEVICE message.c send_pool.c)
