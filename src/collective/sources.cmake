comm_sources(
  attach.c blocking.c board.c board_sum.c combine.c declared.c delegate.c describe.c group.c levels.c match.c moving.c
  plan.c reducing.c schedule.c staging.c)
