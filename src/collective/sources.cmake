comm_sources(arguments.c attach.c blocking.c cache.c declared.c describe.c staging.c)
