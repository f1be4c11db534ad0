# The library as the kernel, valgrind and UCX see it, and how its costs grow.
set(privileged ${PROJECT_SOURCE_DIR}/tests/faults/privileged.sh)

if(NOT COMM_BACKEND STREQUAL "single")
  return()
endif()

add_executable(machine_memory memory.c)
add_executable(machine_numa numa.c)
target_link_libraries(machine_memory PRIVATE test_support)
target_link_libraries(machine_numa PRIVATE test_support)
foreach(name fopen sched_getaffinity syscall madvise fallocate)
  target_link_options(machine_numa PRIVATE LINKER:--wrap=${name})
endforeach()
comm_add_test(NAME machine/exposure COMMAND machine_memory exposure ENVIRONMENT COMM_GPU=0)
comm_add_test(NAME machine/fork COMMAND machine_memory fork ENVIRONMENT COMM_GPU=0)
comm_add_test(NAME machine/numa COMMAND machine_numa ENVIRONMENT COMM_GPU=0)

if(COMM_SANITIZE)
  comm_skip_test(machine/unsanitized "sanitizers ignore mlockall, and clash with UCX's hooks and with counting steps")
  return()
endif()
comm_add_test(NAME machine/locked COMMAND ${privileged} $<TARGET_FILE:machine_memory> locked ENVIRONMENT COMM_GPU=0)

add_executable(machine_correct_program correct_program.c)
target_link_libraries(machine_correct_program PRIVATE test_support)
find_program(COMM_VALGRIND valgrind)
function(add_valgrind_test name ranks) # then further settings, and LABELS
  if(NOT COMM_VALGRIND OR CMAKE_CROSSCOMPILING)
    comm_skip_test(machine/valgrind/${name} "it needs valgrind, and a build for this machine")
    return()
  endif()
  comm_add_test(NAME machine/valgrind/${name} COMMAND ${COMM_VALGRIND} --quiet --error-exitcode=1 --leak-check=full
    --fair-sched=yes $<TARGET_FILE:machine_correct_program> ${ranks} ENVIRONMENT COMM_GPU=0 ${ARGN})
endfunction()
add_valgrind_test(threads threads LABELS heavy)
add_valgrind_test(unfinalized exit LABELS heavy)
add_valgrind_test(backend processes COMM_SHM=0)
add_valgrind_test(checked processes COMM_SHM=0 COMM_VERIFY=1 COMM_STATS=1 LABELS heavy)

pkg_check_modules(UCX IMPORTED_TARGET ucx)
if(UCX_FOUND)
  add_executable(machine_registration registration.c)
  target_link_libraries(machine_registration PRIVATE test_support PkgConfig::UCX ucm)
  comm_add_test(NAME machine/registration COMMAND machine_registration ENVIRONMENT COMM_GPU=0)
else()
  comm_skip_test(machine/registration "it needs UCX (Debian: libucx-dev)")
endif()

# These objects take the place of the library's own.
set(sources shm/heap.c grid/placement.c redistribute/redistribute.c redistribute/patches.c redistribute/movement_request.c
  redistribute/gather.c redistribute/movement.c redistribute/routine.c redistribute/site_lists.c
  box/geometry.c halo/create.c halo/tuning.c halo/host/allocation.c halo/host/loans.c halo/plan/gateways.c halo/plan/hops.c
  halo/plan/options.c halo/plan/plan.c halo/plan/program.c lane/lanes_create.c)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(machine_counted OBJECT ${sources})
target_compile_options(machine_counted PRIVATE -fsanitize-coverage=trace-pc)
target_link_libraries(machine_counted PRIVATE test_support)
add_executable(machine_cost cost.c)
target_link_libraries(machine_cost PRIVATE machine_counted test_support PkgConfig::CRITERION)
comm_add_test(NAME machine/cost COMMAND machine_cost --jobs 1)
