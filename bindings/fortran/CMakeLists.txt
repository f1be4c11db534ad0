# The module latcomm, as the static library latcomm::fortran. The top-level file has enabled Fortran.

if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU" AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "COMM_FORTRAN needs gfortran 12 or later for its C descriptors, and "
    "${CMAKE_Fortran_COMPILER} is ${CMAKE_Fortran_COMPILER_VERSION}. Set CMAKE_Fortran_COMPILER.")
endif()

# Descriptors differ between Fortran compilers, so the C files need this compiler's header. They get a copy, since its
# directory may also hold headers that are meant for another C compiler.
file(REAL_PATH ${CMAKE_Fortran_COMPILER} compiler)
cmake_path(GET compiler PARENT_PATH bin)
find_file(COMM_FORTRAN_BINDING_HEADER ISO_Fortran_binding.h NO_DEFAULT_PATH
  PATHS ${bin}/../include/flang ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES}
    ${bin}/..
  PATH_SUFFIXES include DOC "The Fortran compiler's ISO_Fortran_binding.h")
if(NOT COMM_FORTRAN_BINDING_HEADER)
  message(FATAL_ERROR "COMM_FORTRAN needs the ISO_Fortran_binding.h of ${CMAKE_Fortran_COMPILER}. "
    "Set COMM_FORTRAN_BINDING_HEADER to its path.")
endif()
configure_file(${COMM_FORTRAN_BINDING_HEADER} include/ISO_Fortran_binding.h COPYONLY)

find_program(COMM_AWK awk REQUIRED)
set(record ${PROJECT_SOURCE_DIR}/tests/layout/api.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS generate.awk ${record})
execute_process(COMMAND ${COMM_AWK} -v version=${PROJECT_VERSION} -f ${CMAKE_CURRENT_SOURCE_DIR}/generate.awk ${record}
  OUTPUT_VARIABLE generated COMMAND_ERROR_IS_FATAL ANY)
file(CONFIGURE OUTPUT latcomm_c.f90 CONTENT "${generated}" @ONLY)

add_library(latcomm_fortran STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/latcomm_c.f90 base.f90 collective.f90 communicator.f90 exact.f90 grid.f90 halo.f90
  latcomm.f90 message.f90 pointers.F90 redistribute.f90 support.f90 threads.f90
  descriptors/array.c descriptors/collective.c descriptors/exact.c descriptors/halo.c descriptors/message.c
  descriptors/pointers.c descriptors/redistribute.c descriptors/status.c)
add_library(latcomm::fortran ALIAS latcomm_fortran)
set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
set(installed_modules ${CMAKE_INSTALL_INCLUDEDIR}/latcomm_fortran)
set_target_properties(latcomm_fortran PROPERTIES
  EXPORT_NAME fortran POSITION_INDEPENDENT_CODE ON Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(latcomm_fortran INTERFACE
  $<BUILD_INTERFACE:${modules}> $<INSTALL_INTERFACE:${installed_modules}>)
target_include_directories(latcomm_fortran SYSTEM PRIVATE $<$<COMPILE_LANGUAGE:C>:${CMAKE_CURRENT_BINARY_DIR}/include>)
target_link_libraries(latcomm_fortran PUBLIC latcomm)
target_compile_options(latcomm_fortran PRIVATE
  $<$<COMPILE_LANGUAGE:C>:-Wno-missing-prototypes> # the prototypes are the modules' interfaces
  "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-std=f2018;-Wall;-Wextra;-pedantic;$<$<BOOL:${COMM_WERROR}>:-Werror>>")

install(TARGETS latcomm_fortran EXPORT latcomm)
install(DIRECTORY ${modules}/ DESTINATION ${installed_modules} FILES_MATCHING PATTERN *.mod)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(latcomm-fortran.pc.in latcomm-fortran.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/latcomm-fortran.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
