comm_sources(
  attach.c clocks.c collectives.c counters.c lines.c observe.c ranges.c recording.c table_merge.c table_print.c)
