# The parts that need no communication, which the unit tests and the fuzzer use too.
add_library(lattice_serial STATIC gauge_header.c header_lime.c header_nersc.c text.c link_update.c random.c statistics.c)
target_include_directories(lattice_serial PUBLIC .)
target_link_libraries(lattice_serial PUBLIC m)
if(COMM_SANITIZE)
  target_compile_definitions(lattice_serial PUBLIC LATTICE_SANITIZED)
endif()
# Vectors pass only between inlined functions, so notes on their calling convention don't apply.
target_compile_options(lattice_serial PUBLIC $<$<COMPILE_LANGUAGE:C>:-Wno-psabi> PRIVATE -fno-math-errno)

# All but the vectorised kernels, which a test builds a second time as plain scalars.
add_library(lattice_common STATIC
  checksum.c gauge.c gauge_read.c gauge_write.c geometry.c job.c options.c padded.c threads.c)
target_link_libraries(lattice_common PUBLIC lattice_serial latcomm::latcomm latcomm_arguments latcomm_output_file ZLIB::ZLIB)
target_link_libraries(lattice_common PRIVATE ${COMM_OPENMP})

if(COMM_HAS_DEVICE)
  comm_add_kernels(kernels device_kernels.cu)
  target_sources(lattice_common PRIVATE device_cuda.c device_graph.c ${kernels})
else()
  target_sources(lattice_common PRIVATE device_no_cuda.c)
endif()

add_executable(lattice generate.c host.c host_halo.c main.c pion.c solver.c wilson.c wilson_in_place.c)
target_link_libraries(lattice PRIVATE lattice_common)
set_target_properties(lattice PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lattice)
