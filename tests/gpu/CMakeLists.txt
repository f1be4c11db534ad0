# One program of cases, for a real GPU and for the stand-in alike. Files named standin_*.c need the stand-in's controls.
if(COMM_BACKEND STREQUAL "single" AND NOT COMM_SANITIZE)
  comm_add_test(NAME gpu/mpi_awareness COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpi_awareness.sh ${CMAKE_C_COMPILER})
  comm_add_test(NAME gpu/architectures COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/architectures.sh ${CMAKE_COMMAND})
  comm_add_test(NAME gpu/script COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/script.sh)
endif()
if(NOT COMM_HAS_DEVICE)
  comm_skip_test(gpu "this build has neither CUDA nor the stand-in")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB kernels CONFIGURE_DEPENDS *.cu)
if(NOT COMM_CUDA_STANDIN)
  list(FILTER sources EXCLUDE REGEX "/standin_[^/]*$")
endif()
comm_add_kernels(kernels ${kernels})
add_executable(conformance_gpu ${sources} ${kernels} ../support/conformance.c ../conformance/halo_scenario.c
  ../conformance/moving_model.c ../conformance/moving_scenario.c)
target_link_libraries(conformance_gpu PRIVATE test_support)

if(COMM_CUDA_STANDIN)
  foreach(ranks 1 2 4)
    comm_add_test(NAME gpu/${ranks} RANKS ${ranks} COMMAND conformance_gpu --ranks ${ranks}
      ENVIRONMENT STANDIN_GPUS=2 STANDIN_SEED=${ranks} LABELS gpu)
  endforeach()
  comm_add_test(NAME gpu/stamps RANKS 4 COMMAND conformance_gpu --ranks 4 --slow ten_thousand
    ENVIRONMENT STANDIN_GPUS=2 LABELS gpu slow TIMEOUT 900)
  comm_add_test(NAME gpu/many-plans RANKS 4 COMMAND conformance_gpu --ranks 4 --slow many_random_
    ENVIRONMENT STANDIN_GPUS=2 LABELS gpu slow TIMEOUT 900)
  if(COMM_BACKEND STREQUAL "single")
    comm_add_test(NAME gpu/processes COMMAND conformance_gpu --processes 2 ENVIRONMENT STANDIN_GPUS=1 LABELS gpu)
    comm_add_test(NAME gpu/processes-own-gpus COMMAND conformance_gpu --processes 2
      ENVIRONMENT STANDIN_GPUS=2 LABELS gpu)
    comm_add_test(NAME gpu/four-gpus COMMAND conformance_gpu --ranks 4 gpu_nccl/ ENVIRONMENT STANDIN_GPUS=4 LABELS gpu)
    comm_add_test(NAME gpu/one-queue COMMAND conformance_gpu --processes 2 start_in_any_order
      ENVIRONMENT STANDIN_GPUS=2 CUDA_DEVICE_MAX_CONNECTIONS=1 LABELS gpu)
    comm_add_test(NAME gpu/19 COMMAND conformance_gpu --ranks 19 direct_sums ENVIRONMENT STANDIN_GPUS=8 LABELS gpu)
  endif()
else()
  comm_add_test(NAME gpu/2 RANKS 2 COMMAND conformance_gpu --ranks 2 LABELS gpu TIMEOUT 300)
  list(GET COMM_ALL_ARCHITECTURES 0 oldest)
  list(GET COMM_ALL_ARCHITECTURES -1 newest)
  comm_add_test(NAME gpu/kernels COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels.sh ${COMM_NVCC} ${oldest} ${newest} TIMEOUT 300)
endif()
