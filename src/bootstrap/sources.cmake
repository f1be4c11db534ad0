comm_sources(
  agree.c card.c channel.c hosts.c setup.c survey.c tree.c)
