add_library(faults_support STATIC stamps.c)
target_link_libraries(faults_support PUBLIC test_support)
set(privileged ${CMAKE_CURRENT_SOURCE_DIR}/privileged.sh)

add_executable(random_program random_program.c)
target_link_libraries(random_program PRIVATE faults_support)
set(mixed COMM_RANKS_PER_HOST=2)
comm_add_test(NAME faults/random/backend RANKS 2 COMMAND random_program --seed 1 ENVIRONMENT COMM_SHM=0)
comm_add_test(NAME faults/random/threads RANKS 2 COMMAND random_program --seed 2 --threads 3 --messages 2e4)
comm_add_test(NAME faults/random/mixed RANKS 4 COMMAND random_program --seed 3 ENVIRONMENT ${mixed})
comm_add_test(NAME faults/random/soak RANKS 4 COMMAND random_program --seed 6 --messages 1e8 --flood-batches 10000
  ENVIRONMENT ${mixed} LABELS slow TIMEOUT 3600)

if(NOT COMM_BACKEND STREQUAL "single")
  return()
endif()

comm_add_test(NAME faults/random/checked RANKS 3 COMMAND random_program --seed 4 --messages 3e4
  ENVIRONMENT ${mixed} COMM_VERIFY=1)
comm_add_test(NAME faults/random/shuffled RANKS 3 COMMAND random_program --seed 5 --messages 5e3 --flood-batches 4
  ENVIRONMENT COMM_SHUFFLE=5)
comm_add_test(NAME faults/shm_protocol COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shm_protocol.sh LABELS heavy)

add_executable(faults_hosts hosts.c)
target_link_libraries(faults_hosts PRIVATE faults_support)
foreach(case no_room room_runs_out no_room_for_fields read_only_on_one_rank no_process_vm no_fallocate two_names
    one_name two_names_one_memory two_jobs sigkill_leaves_nothing sigkill_without_shm sigkill_amid_traffic
    sigkill_while_copying)
  comm_add_test(NAME faults/hosts/${case} COMMAND ${privileged} $<TARGET_FILE:faults_hosts> ${case} LABELS heavy)
endforeach()

if(COMM_SANITIZE MATCHES "thread")
  comm_skip_test(faults/setup "the thread sanitizer's own start-up would run into the wrapped system calls")
  return()
endif()
add_library(faults_injection OBJECT injection.c)
foreach(name malloc calloc aligned_alloc realloc free shm_open shm_unlink fstat stat fcntl ftruncate fallocate mmap
    madvise getrandom gethostname getrlimit sched_getaffinity fopen pthread_create clock_gettime)
  target_link_options(faults_injection INTERFACE LINKER:--wrap=${name})
endforeach()
foreach(program setup long_wait)
  add_executable(faults_${program} ${program}.c)
  target_link_libraries(faults_${program} PRIVATE faults_injection faults_support)
endforeach()
comm_add_test(NAME faults/long_wait COMMAND faults_long_wait)
comm_add_test(NAME faults/setup/threads COMMAND faults_setup threads)
comm_add_test(NAME faults/setup/processes COMMAND faults_setup processes LABELS heavy)
comm_add_test(NAME faults/setup/lasting COMMAND faults_setup lasting LABELS slow TIMEOUT 900)
