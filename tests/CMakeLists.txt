find_package(PkgConfig REQUIRED)
pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
pkg_check_modules(MPFR IMPORTED_TARGET mpfr)
if(NOT MPFR_FOUND OR NOT (CRITERION_FOUND OR CMAKE_CROSSCOMPILING))
  message(FATAL_ERROR "The tests need Criterion and MPFR (Debian: libcriterion-dev libmpfr-dev). "
    "To build without them, configure with -DBUILD_TESTING=OFF.")
endif()

# Test code compiles much faster at -O1, and the tests spend their time in the library.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_C_FLAGS_RELEASE MATCHES "-O[23]")
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-O1>)
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
list(FILTER sources EXCLUDE REGEX "/conformance\\.c$")
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC . support ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_support PRIVATE LC_DEFAULT_BACKEND=comm_backend_${COMM_BACKEND})
target_link_libraries(test_support PUBLIC latcomm)

add_subdirectory(conformance)
if(CMAKE_CROSSCOMPILING)
  add_subdirectory(arm)
  return()
endif()

# Unit tests always use thread ranks, so only the build for the single backend runs them.
add_custom_target(unit)
file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(COMM_BACKEND STREQUAL "single")
    add_executable(unit_${name} ${source})
    target_link_libraries(unit_${name} PRIVATE test_support PkgConfig::CRITERION PkgConfig::MPFR)
    add_dependencies(unit unit_${name})
    comm_add_test(NAME unit/${name} COMMAND unit_${name} --jobs 1 LABELS unit)
  endif()
endforeach()

# Exact sums must not depend on the build's -fno-fast-math. So this test links a copy of them that is compiled with
# -ffast-math, in place of the library's.
if(COMM_BACKEND STREQUAL "single")
  set(sources accumulator.c array.c avx2.c avx512.c portable.c)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/exact/)
  add_library(exact_fast_math OBJECT ${sources})
  target_compile_options(exact_fast_math PRIVATE $<$<CONFIG:Release>:-O3> -ffast-math -ffp-contract=fast)
  target_link_libraries(exact_fast_math PRIVATE test_support)
  add_executable(unit_exact_fast_math unit/exact.c)
  target_link_libraries(unit_exact_fast_math PRIVATE exact_fast_math test_support PkgConfig::CRITERION PkgConfig::MPFR)
  add_dependencies(unit unit_exact_fast_math)
  comm_add_test(NAME unit/exact_fast_math COMMAND unit_exact_fast_math --jobs 1 LABELS unit heavy)
endif()

if(COMM_SANITIZE MATCHES "thread")
  comm_skip_test(unit "Criterion's sandbox maps memory where the thread sanitizer forbids it")
endif()

add_subdirectory(gpu)
add_subdirectory(device_api)
add_subdirectory(install)
add_subdirectory(layout)
add_subdirectory(trace)
add_subdirectory(qmp)
add_subdirectory(lattice)
add_subdirectory(tools)
add_subdirectory(faults)
add_subdirectory(network)
add_subdirectory(machine)
add_subdirectory(fuzz)

# The programs that scripts/test-gpu runs.
if(COMM_HAS_DEVICE)
  add_custom_target(gpu_programs DEPENDS conformance_gpu lattice latcomm_command $<TARGET_NAME_IF_EXISTS:qmp_device>)
endif()
