# One program of cases, for a real GPU and for the stand-in alike. Files named standin_*.c need the stand-in's controls.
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
add_executable(conformance_gpu ${sources} ${kernels} ../support/conformance.c ../conformance/halo_scenario.c)
target_link_libraries(conformance_gpu PRIVATE test_support)

if(COMM_CUDA_STANDIN)
  foreach(ranks 1 2 4)
    comm_add_test(NAME gpu/${ranks} RANKS ${ranks} COMMAND conformance_gpu --ranks ${ranks}
      ENVIRONMENT STANDIN_GPUS=2 STANDIN_SEED=${ranks} LABELS gpu)
  endforeach()
  comm_add_test(NAME gpu/stamps RANKS 4 COMMAND conformance_gpu --ranks 4 --slow ten_thousand
    ENVIRONMENT STANDIN_GPUS=2 LABELS gpu slow TIMEOUT 900)
  comm_add_test(NAME gpu/many-plans RANKS 4 COMMAND conformance_gpu --ranks 4 --slow many_random_plans
    ENVIRONMENT STANDIN_GPUS=2 LABELS gpu slow TIMEOUT 900)
  if(COMM_BACKEND STREQUAL "single")
    comm_add_test(NAME gpu/processes COMMAND conformance_gpu --processes 2 ENVIRONMENT STANDIN_GPUS=1 LABELS gpu)
  endif()
else()
  comm_add_test(NAME gpu/2 RANKS 2 COMMAND conformance_gpu --ranks 2 LABELS gpu TIMEOUT 300)
endif()
