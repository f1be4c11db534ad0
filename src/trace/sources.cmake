comm_sources(
  attach.c collectives.c counters.c lines.c observe.c ranges.c recording.c table.c tree.c)
