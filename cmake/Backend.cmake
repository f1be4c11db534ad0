# Finds what COMM_BACKEND needs, and sets COMM_NATIVE_LIBRARY to its target (empty on single).

# FindMPI fills in the first mpiexec on the path, which may belong to another MPI: keep a user's choice apart from it.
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
