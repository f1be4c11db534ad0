# Finds what COMM_BACKEND needs, and sets COMM_NATIVE_LIBRARY to its target (empty on single).

# FindMPI sets MPIEXEC_EXECUTABLE to the first mpiexec on the path, which may belong to another MPI. So the tests use
# that variable only if the user had set it before the first search.
if(MPIEXEC_EXECUTABLE AND NOT DEFINED CACHE{MPI_C_LIB_NAMES})
  set(COMM_MPIEXEC ${MPIEXEC_EXECUTABLE} CACHE FILEPATH "The launcher for tests")
endif()

set(COMM_NATIVE_LIBRARY "")
set(COMM_NATIVE_IS_STATIC OFF)
if(COMM_BACKEND STREQUAL "mpi")
  find_package(MPI REQUIRED COMPONENTS C)
  set(COMM_NATIVE_LIBRARY MPI::MPI_C)
elseif(COMM_BACKEND STREQUAL "qmp")
  find_package(QMP REQUIRED)
  set(COMM_NATIVE_LIBRARY QMP::qmp)
  get_target_property(type QMP::qmp TYPE)
  string(COMPARE EQUAL ${type} STATIC_LIBRARY COMM_NATIVE_IS_STATIC)
endif()
