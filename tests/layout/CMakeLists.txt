# The sanitizers add symbols of their own.
if(COMM_SANITIZE)
  return()
endif()
set(libqmp "")
if(COMM_QMP_COMPAT)
  set(libqmp $<TARGET_FILE:qmp_shared>)
endif()
comm_add_test(NAME layout/symbols COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols.sh
  $<TARGET_FILE:latcomm_shared> $<TARGET_FILE:latcomm> ${COMM_BACKEND} ${libqmp})
comm_add_test(NAME layout/layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh
  ${PROJECT_BINARY_DIR}/CMakeFiles/latcomm_objects.dir/src ${COMM_LAYERS})
if(COMM_BACKEND STREQUAL "single")
  foreach(check api api_changes)
    comm_add_test(NAME layout/${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${check}.sh)
  endforeach()
endif()
