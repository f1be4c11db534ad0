comm_sources(
  box.c field.c geometry.c layout.c move.c nest.c run.c share.c sparse.c
  DEVICE box_kernel.cu tiles_cuda.c)
