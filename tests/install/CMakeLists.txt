# The installation that the tests from comm_add_installed_test share.
set(script ${CMAKE_CURRENT_SOURCE_DIR}/prefix.sh)
comm_add_test(NAME install/prefix COMMAND ${script} ${COMM_PREFIX_LINK} ${PROJECT_BINARY_DIR} LABELS install)
comm_add_test(NAME install/prefix-removed COMMAND ${script} ${COMM_PREFIX_LINK} LABELS install)
set_tests_properties(install/prefix PROPERTIES FIXTURES_SETUP prefix)
set_tests_properties(install/prefix-removed PROPERTIES FIXTURES_CLEANUP prefix)

# A user's projects can't link sanitized libraries, so the sanitizer builds leave these out.
if(COMM_SANITIZE)
  return()
endif()

set(checks package)
# A package must not name the checkout, where latcomm's own QMP is installed. A build on the real QMP runs this check.
if(QMP_LATCOMM_VERSION)
  set(checks "")
endif()
if(COMM_BACKEND STREQUAL "single")
  list(APPEND checks fetchcontent without-tests unknown-backend)
endif()
foreach(check IN LISTS checks)
  comm_add_test(NAME install/${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check} ${PROJECT_BINARY_DIR}
    ENVIRONMENT CC=${CMAKE_C_COMPILER} COMM_WERROR=${COMM_WERROR} "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    LABELS install TIMEOUT 400)
endforeach()
