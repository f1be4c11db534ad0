# The scalar entry points of comm_device.cuh as LLVM bitcode. clang needs nothing of the CUDA Toolkit for this.
# The oldest clang is preferred, since LLVM reads the bitcode of its past versions only.
find_program(COMM_BITCODE_CLANG NAMES clang-14 clang-15 clang-16 clang-17 clang-18 clang-19 clang
  DOC "The clang that makes latcomm_device.bc")
if(NOT COMM_BITCODE_CLANG)
  message(STATUS "There is no clang, so latcomm_device.bc is not built")
  return()
endif()

set(COMM_BITCODE ${PROJECT_BINARY_DIR}/latcomm_device.bc)
set(source ${PROJECT_SOURCE_DIR}/src/device_window/bitcode/scalar.cu)
set(include ${PROJECT_SOURCE_DIR}/include)
add_custom_command(OUTPUT ${COMM_BITCODE}
  COMMAND ${COMM_BITCODE_CLANG} -x cuda --cuda-device-only --cuda-gpu-arch=sm_70 -nocudainc -nocudalib -nostdinc
    -Xclang -target-feature -Xclang +ptx63 -O2 -Wall -Wextra -Wno-unknown-cuda-version $<$<BOOL:${COMM_WERROR}>:-Werror>
    -I${include} -emit-llvm -c ${source} -o ${COMM_BITCODE}
  DEPENDS ${source} ${include}/comm_device.cuh ${include}/comm/device_ptx.cuh ${include}/comm/window_layout.h
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(latcomm_bitcode ALL DEPENDS ${COMM_BITCODE})
install(FILES ${COMM_BITCODE} DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES src/device_window/bitcode/symbols.txt DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME latcomm_device.symbols)
