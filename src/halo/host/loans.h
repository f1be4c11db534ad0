/* Lending, for plans with ghosts in place. Such a plan has the same messages as any other, but a sender may lend a
 * section instead of copying it. The lane's descriptor (see lc_lane_descriptor) then tells the receiver where the sites
 * lie in shared memory. When the receiver releases its ghosts, it acknowledges the loan with an empty message on a
 * second set of lanes. */
#ifndef LC_HALO_LOANS_H
#define LC_HALO_LOANS_H

#include "halo/plan/driver.h"

typedef struct lc_loans lc_loans_t;

/* Sets `descriptor_bytes` in the specs of the plan's lanes. Call it before the lanes are made. */
void lc_loans_size_descriptors(lc_halo_plan_t *plan);

/* Collective. Makes the state that a plan needs for lending, with the lanes for acknowledgements. `lanes` are the
 * driver's own. The caller destroys *made even after a failure. */
int lc_loans_create(const lc_halo_driver_t *driver, lc_lanes_t *lanes, const char *call, lc_loans_t **made);
void lc_loans_destroy(lc_loans_t *loans);

/* Returns the name that reports give to the plan's release. */
const char *lc_loans_label(const lc_loans_t *loans);

/* Called at each start. Finds out whether the fields are in shared memory, and refuses a field that doesn't fit within
 * its block from comm_memory_allocate. */
int lc_loans_admit(lc_loans_t *loans, const char *call);

/* Called before a message is packed. Decides which of its sections to lend, and returns the number of bytes that are
 * left to copy. lc_loans_lent then returns the decision for one section. */
size_t lc_loans_lend(lc_loans_t *loans, const lc_halo_message_t *message);
bool lc_loans_lent(const lc_loans_t *loans, int section);

/* Returns whether a region's ghosts are this rank's own sites, and are read in its field with no copy. Here and below,
 * `region` is an index into the program's regions, not a mask of faces. */
bool lc_loans_borrows_own(const lc_loans_t *loans, int region);

/* Called at the end of a wait in checking mode. Takes CRCs of the ghosts and of the sites that were sent, so that the
 * release can check that neither has changed. */
void lc_loans_take_checksums(lc_loans_t *loans);

/* Sets *view to a field's ghosts in a region. If they were lent, the view points into their owner's field. The region
 * must have arrived, and not yet have been released. */
void lc_loans_view(const lc_loans_t *loans, int field, int region, comm_view_t *view);

/* Returns why a region's ghosts were copied rather than lent in the latest exchange, or "" if there is no reason to
 * give. */
const char *lc_loans_reason(const lc_loans_t *loans, int region);

/* The two halves of a release. The first sends the acknowledgements for what this rank has borrowed. The second waits
 * for those, and for the acknowledgements of what this rank has lent. It sets *ended if the release has ended, even
 * with a failure. */
void lc_loans_start_release(lc_loans_t *loans);
int lc_loans_finish_release(lc_loans_t *loans, bool *ended, const char *call);

/* Returns whether a neighbour may still be reading what this rank has lent. The caller sets `is_releasing` if this rank
 * has started its release. */
bool lc_loans_are_out(lc_loans_t *loans, bool is_releasing);

#endif
