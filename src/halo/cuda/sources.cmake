comm_sources(
  DEVICE driver.c exchange.c launch_table.c)
