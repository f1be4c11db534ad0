# libqmp, static and shared. Each contains latcomm but exports only QMP's names, so a program may link latcomm too.
if(COMM_BACKEND STREQUAL "qmp")
  message(FATAL_ERROR "COMM_QMP_COMPAT replaces QMP, so it needs COMM_BACKEND=mpi or single")
endif()
set(qmp_version 2.5.3)

add_library(qmp_objects OBJECT
  allocator.c collective.c communicator.c flags.c handle.c init.c memory.c message.c mutex.c report.c threads.c
  topology.c native_${COMM_BACKEND}.c)
set_target_properties(qmp_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_options(qmp_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(qmp_objects PRIVATE latcomm::latcomm)

add_library(qmp_shared SHARED $<TARGET_OBJECTS:qmp_objects>)
set_target_properties(qmp_shared PROPERTIES OUTPUT_NAME qmp LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(qmp_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions)
target_link_libraries(qmp_shared PRIVATE latcomm::latcomm)

# Makefiles written for QMP link only -lqmp, so libqmp.a contains zlib too if a static zlib is found.
set(system_libraries m pthread rt)
find_library(COMM_STATIC_ZLIB libz.a DOC "The zlib that libqmp.a takes in")
set(archives $<TARGET_FILE:latcomm>)
if(COMM_CUDA_RUNTIME)
  list(APPEND archives $<TARGET_FILE:${COMM_CUDA_RUNTIME}>)
  list(APPEND system_libraries dl)
endif()
if(COMM_STATIC_ZLIB)
  list(APPEND archives ${COMM_STATIC_ZLIB})
else()
  list(APPEND system_libraries z)
endif()
add_custom_command(OUTPUT qmp.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--force-group-allocation -o qmp.o $<TARGET_OBJECTS:qmp_objects>
    ${archives}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=QMP_* qmp.o
  DEPENDS qmp_objects $<TARGET_OBJECTS:qmp_objects> latcomm ${archives} COMMAND_EXPAND_LISTS VERBATIM)
add_library(qmp_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/qmp.o)
set_target_properties(qmp_static PROPERTIES OUTPUT_NAME qmp LINKER_LANGUAGE C)
add_custom_target(qmp DEPENDS qmp_static qmp_shared)

set(has_mpi OFF)
set(comms SINGLE)
set(compiler ${CMAKE_C_COMPILER})
if(COMM_BACKEND STREQUAL "mpi")
  set(has_mpi ON)
  set(comms MPI)
  get_filename_component(compiler "${MPI_C_COMPILER}" PROGRAM)
endif()
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE system_flags)
list(JOIN system_flags " " system_flags)
configure_file(qmp-config.in qmp-config @ONLY)
configure_file(QMPConfig.cmake.in QMPConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(QMPConfigVersion.cmake VERSION ${qmp_version} COMPATIBILITY AnyNewerVersion)

# A plain install leaves these files out, so that they never shadow a real QMP. The libraries go into lib even on
# systems that use lib64, since the builds of QMP programs look only there.
set(on_request COMPONENT qmp EXCLUDE_FROM_ALL)
install(TARGETS qmp_static qmp_shared DESTINATION lib ${on_request})
install(FILES qmp.h DESTINATION include ${on_request})
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/qmp-config DESTINATION bin ${on_request})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/QMPConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/QMPConfigVersion.cmake
  DESTINATION lib/cmake/QMP ${on_request})
