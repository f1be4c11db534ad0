# The sanitizers add symbols of their own.
if(NOT COMM_SANITIZE)
  comm_add_test(NAME layout/symbols
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols.sh $<TARGET_FILE:latcomm_shared> $<TARGET_FILE:latcomm> ${COMM_BACKEND})
endif()
if(COMM_BACKEND STREQUAL "single" AND NOT COMM_SANITIZE)
  comm_add_test(NAME layout/layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh)
endif()
