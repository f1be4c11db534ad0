# How tests are declared and launched.

# Sets COMM_MPI_KIND (openmpi, mpich or other), and COMM_LAUNCHER to the command before a rank count. The kind is read
# from mpi.h, since Debian's plain mpicc and mpiexec may belong to different MPIs.
function(comm_find_launcher)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
  check_symbol_exists(OPEN_MPI mpi.h COMM_HAVE_OPEN_MPI)
  check_symbol_exists(MPICH_VERSION mpi.h COMM_HAVE_MPICH)
  set(kind other)
  set(flags "")
  if(COMM_HAVE_OPEN_MPI)
    set(kind openmpi)
    set(flags --oversubscribe --bind-to none)
  elseif(COMM_HAVE_MPICH)
    set(kind mpich)
  endif()
  cmake_path(GET MPI_C_COMPILER PARENT_PATH directory)
  find_program(COMM_MPIEXEC NAMES mpiexec.${kind} mpiexec NAMES_PER_DIR HINTS ${directory} REQUIRED
    DOC "The launcher for tests")
  set(COMM_MPI_KIND ${kind} PARENT_SCOPE)
  set(COMM_LAUNCHER ${COMM_MPIEXEC} ${flags} ${MPIEXEC_PREFLAGS} ${MPIEXEC_NUMPROC_FLAG} PARENT_SCOPE)
endfunction()

set(COMM_LAUNCHER "")
set(COMM_MPI_KIND "")
if(COMM_BACKEND STREQUAL "mpi" OR (COMM_BACKEND STREQUAL "qmp" AND TARGET MPI::MPI_C))
  comm_find_launcher()
endif()

# comm_add_test(NAME name [RANKS n] COMMAND program args... [ENVIRONMENT VAR=value...] [LABELS label...] [TIMEOUT s])
#
# With RANKS, the program runs on that many ranks: as threads on the single backend, and otherwise under the launcher.
# Without RANKS it runs once. A script that launches jobs itself finds in $LAUNCHER the words to put before a rank
# count; on the single backend that is empty.
#
# Exit code 77 means that the test was skipped, for the reason on the last line printed. Tests with the label `slow` run
# only on request. Those labelled `heavy` are left out of the default run, and under sanitizers. Programs that link
# Criterion are left out under the thread sanitizer.
function(comm_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;RANKS;TIMEOUT" "COMMAND;ENVIRONMENT;LABELS")
  list(POP_FRONT test_COMMAND program)
  if(TARGET ${program})
    get_target_property(libraries ${program} LINK_LIBRARIES)
    if(COMM_SANITIZE MATCHES "thread" AND PkgConfig::CRITERION IN_LIST libraries)
      set_target_properties(${program} PROPERTIES EXCLUDE_FROM_ALL ON)
      return()
    endif()
    set(program ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>)
  endif()
  if(test_RANKS AND COMM_LAUNCHER)
    set(program ${COMM_LAUNCHER} ${test_RANKS} ${program})
  elseif(test_RANKS)
    list(APPEND test_ENVIRONMENT COMM_RANKS=${test_RANKS})
  endif()
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 120)
  endif()
  list(JOIN COMM_LAUNCHER " " launcher)
  list(APPEND test_ENVIRONMENT "LAUNCHER=${launcher}")
  if(COMM_MPI_KIND STREQUAL "openmpi")
    # The launcher would linger for two seconds after each job that fails.
    list(APPEND test_ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      OMPI_MCA_odls_base_sigkill_timeout=0)
  endif()
  if(QMP_LATCOMM_VERSION) # a test's COMM_* variables are meant for the qmp backend, not for libqmp below it
    list(APPEND test_ENVIRONMENT COMM_QMP_PLAIN=1)
  endif()
  if(COMM_SANITIZE)
    # hwloc's PCI probe leaks; tests ask for absurd sizes to see them refused. LLVM 14's leak checker now and then
    # crashes on a shared library's thread-local storage, unless it is kept from tracking that.
    list(APPEND test_ENVIRONMENT HWLOC_COMPONENTS=-pci UBSAN_OPTIONS=print_stacktrace=1
      "LSAN_OPTIONS=suppressions='${PROJECT_SOURCE_DIR}/tests/support/leaks.supp':print_suppressions=0"
      ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0
      TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1)
  endif()
  add_test(NAME ${test_NAME} COMMAND ${program} ${test_COMMAND})
  set_tests_properties(${test_NAME} PROPERTIES
    TIMEOUT ${test_TIMEOUT} ENVIRONMENT "${test_ENVIRONMENT}" LABELS "${test_LABELS}" SKIP_RETURN_CODE 77)
endfunction()

# A test that can't run in this build, reported as skipped.
function(comm_skip_test name reason)
  comm_add_test(NAME ${name} COMMAND sh -c "echo \"$0\" && exit 77" "${reason}")
endfunction()

# comm_add_installed_test(...) is comm_add_test for a script that sources tests/install/common.sh. All such tests share
# one installation. The script also gets $CC, $BACKEND, $MPI_KIND (openmpi, mpich, other or empty) and $SANITIZE.
set(COMM_PREFIX_LINK ${PROJECT_BINARY_DIR}/installed)
function(comm_add_installed_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;TIMEOUT" "COMMAND;ENVIRONMENT;LABELS")
  comm_add_test(NAME ${test_NAME} COMMAND ${test_COMMAND} TIMEOUT ${test_TIMEOUT} LABELS install ${test_LABELS}
    ENVIRONMENT PREFIX_LINK=${COMM_PREFIX_LINK} CC=${CMAKE_C_COMPILER} "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
      BACKEND=${COMM_BACKEND} MPI_KIND=${COMM_MPI_KIND} SANITIZE=${COMM_SANITIZE} ${test_ENVIRONMENT})
  set_tests_properties(${test_NAME} PROPERTIES FIXTURES_REQUIRED prefix)
endfunction()
