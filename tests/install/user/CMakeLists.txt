# A user's project: in the language LANGUAGE alone, with latcomm from its package or, given a URL, from git.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES ${LANGUAGE})

if(URL)
  include(FetchContent)
  set(BUILD_TESTING ON) # this project's own, which must not turn on latcomm's
  FetchContent_Declare(latcomm GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(latcomm)
else()
  find_package(latcomm 0.1 REQUIRED)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(source first.c)
if(LANGUAGE STREQUAL "CXX")
  set(source user.cpp)
endif()
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
add_executable(static ${source})
add_executable(shared ${source})
target_link_libraries(static PRIVATE latcomm::latcomm)
target_link_libraries(shared PRIVATE latcomm::shared)

if(URL)
  add_executable(fast_math fast_math.c)
  target_link_libraries(fast_math PRIVATE latcomm::latcomm)
endif()
