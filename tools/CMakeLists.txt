add_library(latcomm_arguments STATIC common/arguments.c)
target_include_directories(latcomm_arguments PUBLIC common)
