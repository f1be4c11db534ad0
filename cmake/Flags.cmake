# Compiler settings for everything in this tree. None of them reaches a project that uses latcomm.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_definitions(_GNU_SOURCE)

set(flags -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes)
if(COMM_WERROR)
  list(APPEND flags -Werror)
endif()

# An embedding project that chose no build type still gets a fast library.
list(APPEND flags $<$<CONFIG:>:-O2> $<$<CONFIG:>:-DNDEBUG>)

# Results must be the same bits everywhere. These follow the user's flags and so override them; contraction comes last
# because clang's -fno-fast-math turns it back on. Linking with -ffast-math would flush subnormals to zero.
list(APPEND flags -fno-fast-math -ffp-contract=off)
add_link_options($<$<LINK_LANGUAGE:C>:-fno-fast-math>)

# Sanitizer builds keep their assertions whatever the build type.
if(COMM_SANITIZE)
  list(APPEND flags -fsanitize=${COMM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -UNDEBUG)
  add_link_options(-fsanitize=${COMM_SANITIZE})
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:C>:${flags}>")
