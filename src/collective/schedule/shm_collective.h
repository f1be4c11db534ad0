/* The board: blocking collectives among a communicator's ranks on one host, with no messages.
 *
 * All members go through the same numbered rounds. In a round a member may post one record, in the next of its ring of
 * slots, and read others' records in place. A slot is written again only once its readers have left its round. */
#ifndef LC_BOARD_H
#define LC_BOARD_H

#include "collective/collective.h"
#include "collective/schedule/operation.h"

typedef struct lc_board lc_board_t;

/* The private part. Member i is ranks[i], or rank i if `ranks` is NULL; the list must outlive the board. */
lc_board_t *lc_board_create(comm_t *comm, const int *ranks, int count, int me);
size_t lc_board_shared_bytes(const lc_board_t *board);

/* Takes over one hold on a zeroed block of that size. */
void lc_board_place(lc_board_t *board, void *shared);
void lc_board_destroy(lc_board_t *board);

/* Whether the board is the better way; the same on all members. */
bool lc_board_suits(const lc_board_t *board, const lc_operation_t *operation);
int lc_board_run(lc_board_t *board, const char *call, const lc_operation_t *operation);

/* These two are for at most LC_RECORD_RANKS members. The sum is lc_board_run's, by a shorter path. */
int lc_board_sum(lc_board_t *board, const char *call, double *value);
int lc_board_exchange(lc_board_t *board, const char *call, const void *mine, size_t bytes, lc_record_t *records);

#endif
