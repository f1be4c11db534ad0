# A program that isn't sanitized can't load a library that is. A static QMP isn't part of the shared library.
if(NOT COMM_SANITIZE AND NOT COMM_BACKEND STREQUAL "qmp")
  comm_add_installed_test(NAME compatibility/0.1.0 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh 24b3413 TIMEOUT 400)
endif()
