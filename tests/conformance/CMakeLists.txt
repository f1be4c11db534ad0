file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(native mpi qmp)
  if(NOT COMM_BACKEND STREQUAL native)
    list(FILTER sources EXCLUDE REGEX "/${native}[^/]*$")
  endif()
endforeach()
add_executable(conformance ../support/conformance.c ${sources})
target_link_libraries(conformance PRIVATE test_support PkgConfig::MPFR)

# One run of the suite for each rank count in RANKS, with these settings and runner flags.
function(add_conformance name)
  cmake_parse_arguments(PARSE_ARGV 1 run "" "TIMEOUT" "RANKS;SETTINGS;FLAGS;LABELS")
  foreach(ranks IN LISTS run_RANKS)
    comm_add_test(NAME conformance/${name}/${ranks} RANKS ${ranks} COMMAND conformance --ranks ${ranks} ${run_FLAGS}
      ENVIRONMENT ${run_SETTINGS} LABELS conformance ${run_LABELS} TIMEOUT ${run_TIMEOUT})
  endforeach()
endfunction()

add_conformance(shm RANKS 1 2 4)
add_conformance(backend RANKS 2 SETTINGS COMM_SHM=0)
