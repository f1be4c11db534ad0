# A user's project in C++ alone.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES CXX)

find_package(latcomm 0.2 REQUIRED)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

add_executable(cases main.cpp calls.cpp lifetimes.cpp)
target_link_libraries(cases PRIVATE latcomm::latcomm)
if(latcomm_BACKEND STREQUAL "mpi")
  target_compile_definitions(cases PRIVATE WITH_MPI)
endif()
