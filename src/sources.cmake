# The folders of the library, from the top down. Code calls only into its own folder and those after it.
set(COMM_LAYERS
  lifecycle
  trace
  halo
  halo/cuda
  halo/host
  halo/plan
  redistribute
  box
  grid
  split
  device_reduce
  exact
  collective
  collective/algorithms
  collective/schedule
  device_attach
  device_window
  device_message
  device_link
  device_nccl
  device
  lane
  bootstrap
  path
  message
  core
  shm
  base)

# comm_sources(FILE... [DEVICE FILE...] [NO_DEVICE FILE...] [NCCL FILE...] [NO_NCCL FILE...]) adds a folder's files to
# `sources`. Those after a keyword are built only with, or only without, CUDA or NCCL's header.
function(comm_sources)
  cmake_parse_arguments(PARSE_ARGV 0 only "" "" "DEVICE;NO_DEVICE;NCCL;NO_NCCL")
  set(files ${only_UNPARSED_ARGUMENTS})
  if(NOT COMM_HAS_DEVICE)
    list(APPEND files ${only_NO_DEVICE})
  elseif(COMM_HAS_NCCL)
    list(APPEND files ${only_DEVICE} ${only_NCCL})
  else()
    list(APPEND files ${only_DEVICE} ${only_NO_NCCL})
  endif()
  list(TRANSFORM files PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  set(sources ${sources} ${files} PARENT_SCOPE)
endfunction()

set(sources "")
comm_sources(entry.c backend_single.c)
if(COMM_BACKEND STREQUAL "mpi")
  comm_sources(backend_mpi.c backend_mpi_collectives.c backend_mpi_credits.c backend_mpi_gpu.c
    backend_mpi_library.c backend_mpi_transfers.c backend_mpi_types.c)
elseif(COMM_BACKEND STREQUAL "qmp")
  comm_sources(backend_qmp.c no_mpi.c)
else()
  comm_sources(no_mpi.c)
endif()
foreach(layer IN LISTS COMM_LAYERS)
  include(src/${layer}/sources.cmake)
endforeach()
