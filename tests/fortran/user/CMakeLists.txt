# A user's project that has only Fortran.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES Fortran)

find_package(latcomm REQUIRED COMPONENTS fortran)
link_libraries(latcomm::fortran)

add_library(checks STATIC checks.f90)
add_executable(suite suite.f90 collectives.f90 grids.f90 messages.f90 moving.f90 plans.f90 sums.f90)
target_link_libraries(suite PRIVATE checks)
add_executable(stops stops.f90)
add_executable(heat heat.f90)
target_compile_options(heat PRIVATE -ffp-contract=off)

find_package(OpenMP COMPONENTS Fortran)
if(OpenMP_FOUND)
  target_link_libraries(suite PRIVATE OpenMP::OpenMP_Fortran)
endif()

if(latcomm_BACKEND STREQUAL "single" AND CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  add_executable(late late.f90)
  target_link_options(late PRIVATE LINKER:--wrap=comm_halo_free,--wrap=comm_request_free)
endif()

if(latcomm_BACKEND STREQUAL "mpi")
  find_package(MPI REQUIRED COMPONENTS Fortran)
  add_executable(with_mpi with_mpi.f90)
  target_link_libraries(with_mpi PRIVATE checks MPI::MPI_Fortran)
endif()
