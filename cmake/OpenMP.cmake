# OpenMP for the programs and the tests; the library has none. COMM_OPENMP is the target to link, or is empty.
set(COMM_OPENMP "")
# The thread sanitizer can't see OpenMP's barriers, and would report a race at each.
if(NOT COMM_SANITIZE MATCHES "thread")
  find_package(OpenMP COMPONENTS C)
  if(OpenMP_C_FOUND)
    set(COMM_OPENMP OpenMP::OpenMP_C)
  endif()
endif()
