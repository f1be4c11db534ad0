# CUDA, or the tests' stand-in for its runtime. Sets COMM_HAS_DEVICE if either is used, and COMM_CUDA_RUNTIME to the
# target to link. CMake's CUDA language stays off, so that a project that uses latcomm needs a C compiler alone.

option(COMM_CUDA_STANDIN "For tests: build the CUDA code against a stand-in runtime that needs no GPU or nvcc" OFF)
find_program(COMM_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES bin DOC "The CUDA compiler")
if(COMM_NVCC AND NOT COMM_CUDA_STANDIN)
  set(by_default ON)
else()
  set(by_default OFF)
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER "$ENV{CMAKE_CUDA_COMPILER_LAUNCHER}" CACHE STRING "What runs nvcc, such as ccache")
option(COMM_CUDA "Take device pointers; needs CUDA Toolkit 12 or 13" ${by_default})
set(COMM_CUDA_ARCHITECTURES "" CACHE STRING "GPUs to compile for, such as 80;90. Default: all that nvcc has, from 70")

include_directories(src/kernel) # how all kernels in this tree are written; it is not installed

set(COMM_HAS_DEVICE OFF)
set(COMM_HAS_NCCL OFF)
set(COMM_CUDA_RUNTIME "")
if(COMM_CUDA_STANDIN)
  set(COMM_CUDA OFF)
  set(COMM_HAS_DEVICE ON)
  file(GLOB sources CONFIGURE_DEPENDS tests/support/cuda/*.c)
  add_library(cuda_standin STATIC ${sources})
  set_target_properties(cuda_standin PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(cuda_standin PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/tests/support/cuda>
    PRIVATE include)
  target_compile_definitions(cuda_standin INTERFACE COMM_CUDA_STANDIN)
  target_link_libraries(cuda_standin PRIVATE Threads::Threads)
  # latcomm's references to the driver and to NCCL are weak, and wouldn't pull them out of an archive.
  target_link_options(cuda_standin INTERFACE LINKER:--undefined=cuPointerGetAttribute,--undefined=ncclGetUniqueId)
  set(COMM_HAS_NCCL ON)
  set(COMM_CUDA_RUNTIME cuda_standin)
elseif(COMM_CUDA)
  if(NOT COMM_NVCC)
    message(FATAL_ERROR "COMM_CUDA is on, but there is no nvcc. Set CUDAToolkit_ROOT, or use -DCOMM_CUDA=OFF.")
  endif()
  set(CUDAToolkit_NVCC_EXECUTABLE ${COMM_NVCC} CACHE FILEPATH "")
  find_package(CUDAToolkit)
  if(NOT CUDAToolkit_FOUND OR CUDAToolkit_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "latcomm needs CUDA Toolkit 12 or 13, and ${COMM_NVCC} belongs to \"${CUDAToolkit_VERSION}\". "
      "Set CUDAToolkit_ROOT, or use -DCOMM_CUDA=OFF.")
  endif()
  set(COMM_HAS_DEVICE ON)
  # Static, so that programs start on hosts that have no CUDA at all.
  set(COMM_CUDA_RUNTIME CUDA::cudart_static)

  # Only the header is needed, since NCCL is loaded at run time.
  find_path(COMM_NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT} ENV NCCL_ROOT ENV NCCL_HOME ${CUDAToolkit_INCLUDE_DIRS}
    PATH_SUFFIXES include DOC "Where nccl.h is")
  if(COMM_NCCL_INCLUDE_DIR)
    set(COMM_HAS_NCCL ON)
    set_source_files_properties(src/device_nccl/library.c PROPERTIES COMPILE_OPTIONS "-idirafter;${COMM_NCCL_INCLUDE_DIR}")
  else()
    message(STATUS "There is no nccl.h, so COMM_NCCL=1 will fall back to other routes; NCCL_ROOT says where to look")
  endif()

  execute_process(COMMAND ${COMM_NVCC} --list-gpu-code OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)
  comm_choose_architectures("${listed}" "" COMM_ALL_ARCHITECTURES)
  comm_choose_architectures("${listed}" "${COMM_CUDA_ARCHITECTURES}" COMM_CUDA_ARCHITECTURES)
endif()

# comm_add_kernels(OBJECTS FILE...) compiles .cu files that are written with comm_kernel.h, and sets OBJECTS to what a
# target of this directory lists among its sources. For the stand-in they are compiled as C.
function(comm_add_kernels result)
  set(flags -std=c++17 -O3 --fmad=false -lineinfo -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
    -I${PROJECT_SOURCE_DIR}/src/kernel -Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra)
  foreach(architecture IN LISTS COMM_CUDA_ARCHITECTURES)
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  if(COMM_CUDA) # later GPUs compile the PTX of the last architecture as they load it
    list(GET COMM_CUDA_ARCHITECTURES -1 newest)
    list(APPEND flags -gencode=arch=compute_${newest},code=compute_${newest} --threads=0)
  endif()
  if(COMM_WERROR)
    list(APPEND flags -Werror=all-warnings -Xcompiler=-Werror)
  endif()
  set(objects "")
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM name)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/kernels/${name})
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/kernels)
    if(COMM_CUDA_STANDIN)
      file(CONFIGURE OUTPUT ${output}.c CONTENT "#include \"${source}\"\n")
      list(APPEND objects ${output}.c)
    else()
      add_custom_command(OUTPUT ${output}.o DEPENDS ${source} DEPFILE ${output}.d COMMENT "Building CUDA object ${name}"
        COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} ${COMM_NVCC} ${flags} -MD -MF ${output}.d -c ${source} -o ${output}.o VERBATIM)
      list(APPEND objects ${output}.o)
    endif()
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()
