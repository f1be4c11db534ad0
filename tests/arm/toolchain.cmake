# Cross-compiles for aarch64 with Debian's compiler. scripts/test unpacks the other libraries under `root`.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.cache/arm64)
set(CMAKE_FIND_ROOT_PATH ${root})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${root}/usr/include ${root}/usr/include/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_LIBDIR} ${root}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${root})
# With 64 KiB pages, qemu-user 7.2 crashes dynamically linked programs at their first malloc.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(OpenMP_gomp_LIBRARY gomp CACHE STRING "By name, since FindOpenMP would give the shared library's path")
# qemu keeps a record of every page that was ever mapped, which comes to gigabytes for latcomm's sparse shared-memory
# segments. A limit on the size of files makes those smaller.
set(CMAKE_CROSSCOMPILING_EMULATOR prlimit --fsize=4294967296 qemu-aarch64)
