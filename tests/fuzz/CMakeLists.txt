# libFuzzer comes with clang, and finds most under AddressSanitizer.
if(NOT CMAKE_C_COMPILER_ID MATCHES "Clang" OR NOT COMM_SANITIZE MATCHES "address")
  comm_skip_test(fuzz "the fuzzers run in a build with clang and -DCOMM_SANITIZE=address,undefined")
  return()
endif()

# The code under test is among the sources, since it must be compiled for coverage too.
function(comm_add_fuzzer name)
  add_executable(fuzz_${name} ${name}.c ${ARGN})
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

set(lattice ${PROJECT_SOURCE_DIR}/examples/lattice)
comm_add_fuzzer(gauge_header ${lattice}/gauge_header.c ${lattice}/header_lime.c ${lattice}/header_nersc.c ${lattice}/text.c)
target_include_directories(fuzz_gauge_header PRIVATE ${lattice})
set(run bash ${CMAKE_CURRENT_SOURCE_DIR}/gauge_header.sh $<TARGET_FILE:fuzz_gauge_header> $<TARGET_FILE:lattice_fixture>)
comm_add_test(NAME fuzz/gauge_header COMMAND ${run} 40000 LABELS fuzz)
comm_add_test(NAME fuzz/gauge_header_long COMMAND ${run} 3000000 LABELS fuzz slow TIMEOUT 1800)

comm_add_fuzzer(settings ${PROJECT_SOURCE_DIR}/src/base/settings.c)
target_link_libraries(fuzz_settings PRIVATE test_support)
set(run fuzz_settings -seed=1 -max_len=5000 -timeout=20 -verbosity=0 -print_final_stats=1)
comm_add_test(NAME fuzz/settings COMMAND ${run} -runs=40000 LABELS fuzz)
comm_add_test(NAME fuzz/settings_long COMMAND ${run} -runs=3000000 LABELS fuzz slow TIMEOUT 1800)

get_target_property(sources latcomm_trace_reader SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/tools/trace/)
comm_add_fuzzer(trace ${sources})
target_include_directories(fuzz_trace PRIVATE $<TARGET_PROPERTY:latcomm_trace_reader,INTERFACE_INCLUDE_DIRECTORIES>)
set(run fuzz_trace -seed=1 -seed_inputs=${PROJECT_SOURCE_DIR}/tests/trace/every_action.txt)
comm_add_test(NAME fuzz/trace COMMAND ${run} -runs=10000 LABELS fuzz)
comm_add_test(NAME fuzz/trace_long COMMAND ${run} -runs=1000000 LABELS fuzz slow TIMEOUT 1800)
