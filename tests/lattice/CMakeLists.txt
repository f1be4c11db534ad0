add_executable(lattice_fixture fixture.c)
target_link_libraries(lattice_fixture PRIVATE lattice_serial ZLIB::ZLIB)

# lattice_test(name script [ARGUMENTS ...] [LABELS ...] [PROGRAM target])
function(lattice_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "PROGRAM" "ARGUMENTS;LABELS")
  if(NOT test_PROGRAM)
    set(test_PROGRAM lattice)
  endif()
  set(timeout 240)
  if("slow" IN_LIST test_LABELS)
    set(timeout 1800)
  endif()
  comm_add_test(NAME lattice/${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh ${test_ARGUMENTS}
    ENVIRONMENT LATTICE=$<TARGET_FILE:${test_PROGRAM}> FIXTURE=$<TARGET_FILE:lattice_fixture>
    LABELS lattice ${test_LABELS} TIMEOUT ${timeout})
endfunction()

cmake_path(SET gauge NORMALIZE ${PROJECT_SOURCE_DIR}/../shared/gauge)

lattice_test(free_field free_field LABELS quick)
lattice_test(bad_files bad_files LABELS quick)
lattice_test(bad_flags bad_flags LABELS quick)
lattice_test(same_bytes same_bytes ARGUMENTS few LABELS quick)
lattice_test(generate generate ARGUMENTS few LABELS quick)
lattice_test(generate_matches_milc generate ARGUMENTS physics LABELS slow)

if(NOT COMM_BACKEND STREQUAL "single")
  # Many processes on few cores are slow, so the wide cases run on request.
  lattice_test(known_values known_values ARGUMENTS ${gauge} small 2 LABELS heavy)
  lattice_test(known_values_8888 known_values ARGUMENTS ${gauge} large 2 LABELS heavy)
  lattice_test(known_values_all_ranks known_values ARGUMENTS ${gauge} small 1 2 4 8 16 LABELS slow)
  lattice_test(known_values_8888_all_ranks known_values ARGUMENTS ${gauge} large 1 2 4 8 16 LABELS slow)
  lattice_test(same_bytes_many_grids same_bytes ARGUMENTS many LABELS slow)
  lattice_test(generate_many_grids generate ARGUMENTS many LABELS slow)
  return()
endif()

lattice_test(known_values known_values ARGUMENTS ${gauge} small 1 2 4 8 16 LABELS heavy)
lattice_test(known_values_8888 known_values ARGUMENTS ${gauge} large 1 2 4 8 16 LABELS heavy)
lattice_test(same_bytes_many_grids same_bytes ARGUMENTS many LABELS heavy)
lattice_test(generate_many_grids generate ARGUMENTS many LABELS heavy)

add_executable(lattice_unit unit.c)
target_link_libraries(lattice_unit PRIVATE lattice_serial PkgConfig::CRITERION)
comm_add_test(NAME lattice/unit COMMAND lattice_unit --jobs 1 LABELS lattice quick)

# The form of the arithmetic that nvcc compiles must give the same bits as the vectors.
if(NOT COMM_SANITIZE)
  get_target_property(sources lattice SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/examples/lattice/)
  add_executable(lattice_scalar ${sources})
  target_compile_definitions(lattice_scalar PRIVATE LATTICE_SCALAR)
  target_link_libraries(lattice_scalar PRIVATE lattice_common)
  lattice_test(same_bytes_without_vectors same_bytes ARGUMENTS few PROGRAM lattice_scalar)
  lattice_test(generate_without_vectors generate ARGUMENTS few PROGRAM lattice_scalar)
endif()
