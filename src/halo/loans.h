/* Ghosts in place. An in-place plan has the messages of any other. Where a sender lends a parcel instead of copying it,
 * the note beside the message says where its sites lie, and the release is an empty message back. */
#ifndef LC_HALO_LOANS_H
#define LC_HALO_LOANS_H

#include "halo/halo.h"

size_t lc_loans_note_bytes(const comm_halo_t *halo, const lc_halo_message_t *message);

/* Collective, once the plan has its lanes. Sets halo->loans, which is the plan's to destroy even after a failure. */
int lc_loans_create(comm_halo_t *halo, const char *call);
void lc_loans_destroy(struct lc_loans *loans);

/* After the plan's ways have changed. */
void lc_loans_follow_ways(comm_halo_t *halo);

/* Before a start: finds out whether the fields can be lent, and refuses one that overruns the library's memory. */
int lc_loans_admit(comm_halo_t *halo, void *const *fields, const char *call);

/* Before a message with loans is packed: marks the parcels that are lent, and returns the bytes left to copy. */
size_t lc_loans_lend(comm_halo_t *halo, const lc_halo_message_t *message);

/* At the end of a wait in checking mode: notes what the ghosts hold. */
void lc_loans_seal(comm_halo_t *halo);

/* `region` is an index. */
int lc_loans_view(const comm_halo_t *halo, int field, int region, comm_view_t *view, const char *call);

/* Why a region's ghosts were a copy, or "". */
const char *lc_loans_reason(const comm_halo_t *halo, int region);

#endif
