comm_sources(build.c group.c levels.c moving.c native.c reducing.c subtrees.c)
