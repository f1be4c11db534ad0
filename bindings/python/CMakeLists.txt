# The Python package. Its extension holds the static library, so a wheel needs no other file of latcomm's.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import cffi" RESULT_VARIABLE missing OUTPUT_QUIET ERROR_QUIET)
if(missing)
  message(FATAL_ERROR "COMM_PYTHON needs cffi (Debian: python3-cffi), which ${Python3_EXECUTABLE} can't import. "
    "Python3_EXECUTABLE chooses another interpreter.")
endif()
set(COMM_PYTHON_INSTALL_DIR lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages
  CACHE STRING "Where the Python package is installed, relative to the prefix")

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/include/comm/*.h)
add_custom_command(OUTPUT native.c DEPENDS generate.py ${headers} COMMENT "Deriving Python's declarations"
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${CMAKE_C_COMPILER}
    ${PROJECT_SOURCE_DIR}/include native.c
  VERBATIM)
Python3_add_library(latcomm_python MODULE ${CMAKE_CURRENT_BINARY_DIR}/native.c)
set_target_properties(latcomm_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so INTERPRETER ${Python3_EXECUTABLE})
target_compile_definitions(latcomm_python PRIVATE BACKEND="${COMM_BACKEND}")
# The source is cffi's. Its hundreds of wrappers compile much sooner at -O1, and run as fast.
target_compile_options(latcomm_python PRIVATE -w -O1 -g0)
target_link_libraries(latcomm_python PRIVATE latcomm::latcomm)
# Another module of the process may bring its own latcomm, or its own CUDA runtime.
target_link_options(latcomm_python PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS latcomm_python DESTINATION ${COMM_PYTHON_INSTALL_DIR}/latcomm COMPONENT python)
install(DIRECTORY latcomm DESTINATION ${COMM_PYTHON_INSTALL_DIR} COMPONENT python PATTERN __pycache__ EXCLUDE)
