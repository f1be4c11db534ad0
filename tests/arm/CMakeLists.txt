# The tests of a cross-compiled build. They run under qemu-user, once with each of ARM's usual page sizes.
add_executable(page_size page_size.c)

# The scripts of tests/lattice expect a program that runs as it is.
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
set(lattice ${CMAKE_CURRENT_BINARY_DIR}/lattice)
file(GENERATE OUTPUT ${lattice} CONTENT "#!/bin/sh\nexec ${emulator} '$<TARGET_FILE:lattice>' \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

foreach(page 4096 65536)
  set(pages QEMU_PAGESIZE=${page})
  comm_add_test(NAME arm/${page}/page_size COMMAND page_size ${page} ENVIRONMENT ${pages})
  comm_add_test(NAME arm/${page}/conformance COMMAND conformance --ranks 3
    ENVIRONMENT ${pages} COMM_RANKS_PER_HOST=2 TIMEOUT 600)
  comm_add_test(NAME arm/${page}/pion COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/pion.sh
    ENVIRONMENT ${pages} LATTICE=${lattice} TIMEOUT 600)
endforeach()

add_custom_target(arm_programs DEPENDS page_size conformance lattice)
