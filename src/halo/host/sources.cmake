comm_sources(
  allocation.c checksum.c driver.c loans.c)
