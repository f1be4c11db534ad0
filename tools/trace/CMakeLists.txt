# The reading of traces is a library of its own, for the fuzzer.
add_library(latcomm_trace_reader STATIC action.c channels.c text_file.c trace.c)
target_include_directories(latcomm_trace_reader PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(latcomm_trace_reader PUBLIC m)

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
if(NOT JANSSON_INCLUDE_DIR OR NOT JANSSON_LIBRARY)
  message(FATAL_ERROR "The latcomm command needs Jansson (Debian: libjansson-dev). "
    "To build the library alone, configure with -DCOMM_PROGRAMS=OFF -DBUILD_TESTING=OFF.")
endif()

target_sources(latcomm_command PRIVATE buffers.c iteration.c output.c pending.c plot.c predict.c replay.c simgrid.c timeline.c)
target_link_libraries(latcomm_command PRIVATE latcomm_trace_reader latcomm_output_file ${JANSSON_LIBRARY})
target_include_directories(latcomm_command SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR})
