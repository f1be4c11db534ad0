comm_sources(
  box.c geometry.c layout.c run.c share.c
  DEVICE box_kernel.cu tiles_cuda.c)
