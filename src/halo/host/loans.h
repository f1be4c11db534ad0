/* Ghosts in place. A plan in place has the same messages as any other. But a sender may lend a section instead of
 * copying it: the lane's descriptor then tells the receiver where the sites lie in shared memory. When the receiver has
 * read them, it acknowledges that with an empty message on a second set of lanes. */
#ifndef LC_HALO_LOANS_H
#define LC_HALO_LOANS_H

#include "halo/plan/driver.h"

typedef struct lc_loans lc_loans_t;

/* Sets the descriptor sizes of the plan's lanes, before those are made. */
void lc_loans_size_descriptors(lc_halo_plan_t *plan);

/* Collective. The caller destroys *made even after a failure. */
int lc_loans_create(const lc_halo_driver_t *driver, lc_lanes_t *lanes, const char *call, lc_loans_t **made);
void lc_loans_destroy(lc_loans_t *loans);

/* Returns the name that reports give to the plan's release. */
const char *lc_loans_label(const lc_loans_t *loans);

/* At a start: finds out whether the fields are in shared memory, and refuses one that overruns its allocation. */
int lc_loans_admit(lc_loans_t *loans, const char *call);

/* Before a message is packed: decides which of its sections to lend, and returns the bytes that are left to copy. */
size_t lc_loans_lend(lc_loans_t *loans, const lc_halo_message_t *message);
bool lc_loans_lent(const lc_loans_t *loans, int section);

/* Here and below, `region` is an index. Returns whether its ghosts are this rank's own sites, read in place. */
bool lc_loans_borrows_own(const lc_loans_t *loans, int region);

/* At the end of a wait in checking mode: takes the CRCs that the release will compare. */
void lc_loans_take_checksums(lc_loans_t *loans);

/* Describes a region's ghosts, in the neighbour's field if they were lent. The region has arrived and hasn't been
 * released. */
void lc_loans_view(const lc_loans_t *loans, int field, int region, comm_view_t *view);

/* Why a region's ghosts were a copy in the latest exchange, or "". */
const char *lc_loans_reason(const lc_loans_t *loans, int region);

/* The two halves of a release. The second sets *ended if the release has ended, even with a failure. */
void lc_loans_start_release(lc_loans_t *loans);
int lc_loans_finish_release(lc_loans_t *loans, bool *ended, const char *call);

/* Whether a neighbour may still be reading what this rank has lent. `is_releasing` says that the release has started.
 */
bool lc_loans_are_out(lc_loans_t *loans, bool is_releasing);

#endif
