# A project of its own, which builds the small examples against an installed latcomm. Copy it to start yours.
cmake_minimum_required(VERSION 3.21)
project(latcomm_examples LANGUAGES C)

find_package(latcomm 0.2 REQUIRED)
link_libraries(latcomm::latcomm m)

# With fused multiply-adds, a site's last bit could depend on which loop computes it, and so on the number of ranks.
add_compile_options(-ffp-contract=off)

add_executable(first first.c)
add_executable(heat heat.c)
add_executable(staggered staggered.c)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_executable(heat_cpp heat.cpp)
  target_compile_features(heat_cpp PRIVATE cxx_std_17)
endif()

if(latcomm_fortran_FOUND)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
    add_executable(heat_fortran heat.f90)
    target_link_libraries(heat_fortran PRIVATE latcomm::fortran)
  endif()
endif()

include(CTest)
if(BUILD_TESTING)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
  add_executable(cg_test cg_test.c)
  target_link_libraries(cg_test PRIVATE PkgConfig::CRITERION)
  add_test(NAME cg COMMAND cg_test)
endif()
