# The C++ headers, used from the installed package. They have nothing of their own for QMP or for the thread sanitizer.
if(COMM_BACKEND STREQUAL "qmp" OR COMM_SANITIZE MATCHES "thread")
  return()
endif()

# A sanitized library needs the compiler that it was built with.
set(compilers g++ clang++)
if(CMAKE_C_COMPILER_ID MATCHES Clang)
  list(REVERSE compilers)
endif()
find_program(COMM_TEST_CXX NAMES ${compilers} c++ DOC "The compiler for the tests of the C++ headers")

set(checks cases)
if(COMM_BACKEND STREQUAL "single" AND NOT COMM_SANITIZE)
  list(APPEND checks compilers hot-path misuse)
  comm_add_test(NAME cpp/coverage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/coverage.sh)
endif()
foreach(check IN LISTS checks)
  if(COMM_TEST_CXX)
    comm_add_installed_test(NAME cpp/${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check}
      ENVIRONMENT CXX=${COMM_TEST_CXX} TIMEOUT 400)
  else()
    comm_skip_test(cpp/${check} "there is no C++ compiler")
  endif()
endforeach()
