/* What the blocking calls and the declared requests of a communicator share. */
#ifndef LC_COLLECTIVE_STATE_H
#define LC_COLLECTIVE_STATE_H

#include "collective/describe.h"
#include "collective/algorithms/levels.h"

struct lc_collectives {
    lc_board_t *whole_board; /* the board, while every rank is on it and may use it; else NULL */
    bool verifying;
    bool out_of_step;
    char failure[192]; /* that put it out of step */
    uint32_t declared;
    lc_levels_t levels;
    lc_schedule_t blocking, survey, sendrecv;
};

/* Refuses further collectives, because of the failure in comm_error(). Returns `status`. */
int lc_fall_out_of_step(comm_t *comm, int status);
int lc_refuse_out_of_step(const comm_t *comm, const char *call);

/* Collective. As lc_agree, then COMM_ERR_MISMATCH unless all ranks describe the same operation. */
int lc_match(comm_t *comm, const char *call, int status, const comm_collective_t *what, bool declares);

/* Collective. Across hosts, finds the bounds of sizes that are private, so that all ranks choose one way. */
int lc_survey(comm_t *comm, const char *call, lc_described_t *described, bool declares);

/* Adds all steps of a described operation to the schedule. */
void lc_compile(lc_schedule_t *schedule, const lc_described_t *described);

#endif
