comm_sources(
  DEVICE copy_kernel.cu driver.c gpu.c memory.c peer_buffer.c route.c runtime.c)
