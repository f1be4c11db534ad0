comm_sources(
  accumulator.c array.c avx2.c avx512.c portable.c reduce.c
  DEVICE adder_cuda.c adder_kernel.cu
  NO_DEVICE adder_no_cuda.c)
