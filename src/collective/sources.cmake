comm_sources(arguments.c attach.c blocking.c declared.c describe.c staging.c)
