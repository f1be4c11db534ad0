cmake_minimum_required(VERSION 3.21)
project(latcomm VERSION 0.1.0 DESCRIPTION "Halo exchange and global sums for lattice codes" LANGUAGES C)

set(backends single mpi qmp)
set(COMM_BACKEND single CACHE STRING "What carries messages: single (threads), mpi or qmp")
set_property(CACHE COMM_BACKEND PROPERTY STRINGS ${backends})
set(COMM_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(COMM_WERROR "Treat compiler warnings as errors" OFF)
option(COMM_PROGRAMS "Build the latcomm and lattice commands and the first example" ${PROJECT_IS_TOP_LEVEL})

string(TOLOWER "${COMM_BACKEND}" COMM_BACKEND)
if(NOT COMM_BACKEND IN_LIST backends)
  message(FATAL_ERROR "COMM_BACKEND is \"$CACHE{COMM_BACKEND}\"; it must be single, mpi or qmp")
endif()

include(GNUInstallDirs)
include(cmake/Flags.cmake)
include(cmake/Backend.cmake)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# The sources are compiled once, for both libraries.
file(GLOB sources CONFIGURE_DEPENDS src/*/*.c src/backend_single.c src/backend_${COMM_BACKEND}.c)
set(dependencies Threads::Threads ZLIB::ZLIB m rt)
add_library(latcomm_objects OBJECT ${sources})
set_target_properties(latcomm_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_options(latcomm_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition>)
target_compile_definitions(latcomm_objects PRIVATE LC_DEFAULT_BACKEND=comm_backend_${COMM_BACKEND})
target_include_directories(latcomm_objects PRIVATE include src)
target_link_libraries(latcomm_objects PRIVATE ${dependencies} ${COMM_NATIVE_LIBRARY})

add_library(latcomm STATIC $<TARGET_OBJECTS:latcomm_objects>)
add_library(latcomm_shared SHARED $<TARGET_OBJECTS:latcomm_objects>)
add_library(latcomm::latcomm ALIAS latcomm)
add_library(latcomm::shared ALIAS latcomm_shared)
set_target_properties(latcomm_shared PROPERTIES
  OUTPUT_NAME latcomm EXPORT_NAME shared INSTALL_RPATH_USE_LINK_PATH ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
foreach(library latcomm latcomm_shared)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${library} PUBLIC c_std_11)
  target_link_libraries(${library} PUBLIC ${dependencies} ${COMM_NATIVE_LIBRARY})
endforeach()

# A project that embeds latcomm has its own BUILD_TESTING, which says nothing about these tests.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, which need Criterion" ON)
else()
  set(BUILD_TESTING OFF)
endif()
if(BUILD_TESTING)
  enable_testing()
  include(cmake/Testing.cmake)
endif()

foreach(part tools examples/lattice)
  if((COMM_PROGRAMS OR BUILD_TESTING) AND EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
