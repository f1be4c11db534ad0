add_library(latcomm_arguments STATIC common/arguments.c)
target_include_directories(latcomm_arguments PUBLIC common)
add_library(latcomm_output_file STATIC common/output_file.c)
target_include_directories(latcomm_output_file PUBLIC common)

add_executable(latcomm_command main.c plan.c bench/bench.c bench/measure.c bench/exact_array.c bench/growth.c
  bench/creation.c)
set_target_properties(latcomm_command PROPERTIES OUTPUT_NAME latcomm INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(latcomm_command PRIVATE .)
target_compile_definitions(latcomm_command PRIVATE
  LATCOMM_VERSION="${PROJECT_VERSION}" LATCOMM_BACKEND="${COMM_BACKEND}")
target_link_libraries(latcomm_command PRIVATE latcomm::latcomm latcomm_arguments)
add_subdirectory(trace)

if(COMM_OPENMP)
  target_sources(latcomm_command PRIVATE bench/threads.c)
  target_compile_definitions(latcomm_command PRIVATE BENCH_OPENMP)
  target_link_libraries(latcomm_command PRIVATE ${COMM_OPENMP})
endif()

if(COMM_HAS_DEVICE)
  comm_add_kernels(kernels bench/device_kernels.cu)
  target_sources(latcomm_command PRIVATE bench/device.c bench/device_exact.c ${kernels})
  target_compile_definitions(latcomm_command PRIVATE BENCH_DEVICE)
endif()

# A QMP that is built on MPI brings MPI's target with it.
if(COMM_NATIVE_LIBRARY AND TARGET MPI::MPI_C)
  target_sources(latcomm_command PRIVATE
    bench/collectives.c bench/exchange.c bench/geometry.c bench/halos.c bench/latency.c bench/layouts.c bench/shift.c)
  target_compile_definitions(latcomm_command PRIVATE BENCH_MPI)
  target_link_libraries(latcomm_command PRIVATE MPI::MPI_C)
  if(COMM_BACKEND STREQUAL "qmp")
    target_compile_definitions(latcomm_command PRIVATE BENCH_QMP)
  elseif(COMM_QMP_COMPAT)
    target_sources(latcomm_command PRIVATE bench/qmp.c)
    set_source_files_properties(bench/qmp.c PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/compat/qmp)
    target_compile_definitions(latcomm_command PRIVATE BENCH_LIBQMP)
    target_link_libraries(latcomm_command PRIVATE qmp_static MPI::MPI_C ZLIB::ZLIB ${CMAKE_DL_LIBS} m)
    target_link_options(latcomm_command PRIVATE LINKER:--wrap=MPI_Finalize,--wrap=MPI_Query_thread)
  endif()
endif()

add_library(latcomm_check STATIC check/links.c check/report.c)
target_include_directories(latcomm_check PUBLIC .)
target_link_libraries(latcomm_check PUBLIC latcomm::latcomm PRIVATE ${COMM_CUDA_RUNTIME})
target_compile_definitions(latcomm_check PRIVATE $<$<BOOL:${COMM_HAS_DEVICE}>:CHECK_DEVICES>)
target_sources(latcomm_command PRIVATE check/command.c)
target_link_libraries(latcomm_command PRIVATE latcomm_check)

install(TARGETS latcomm_command)
