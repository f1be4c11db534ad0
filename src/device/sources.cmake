comm_sources(
  DEVICE attach.c block.c choose.c copy_kernel.cu driver.c links.c links_create.c memory.c message.c monitor.c nccl.c
    nccl_order.c route.c runtime.c send_pool.c window.c
  NO_DEVICE no_cuda.c window_no_cuda.c
  NCCL nccl_library.c
  NO_NCCL no_nccl.c)
