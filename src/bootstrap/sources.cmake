comm_sources(
  agree.c channel.c hosts.c)
