/* Under COMM_SHUFFLE and COMM_VERIFY a user's receive is poisoned at its start and filled only in its own wait, so that
 * a solver that reads it early is wrong every time, rather than once in a million. */
#ifndef LC_WITHHOLD_H
#define LC_WITHHOLD_H

#include "core/family.h"

static inline bool lc_withholds(const comm_t *comm)
{
    return comm->engine->settings.shuffle || comm->engine->settings.verify;
}

/* Where to start a message that the user declared on `buffer`. *held starts as NULL, and is the caller's to free. */
comm_buffer_t lc_withhold(const lc_message_t *message, comm_buffer_t buffer, void **held);

/* In the wait of a message that went well, if `held` is set. */
void lc_hand_over_withheld(const lc_message_t *message, const comm_buffer_t *buffer, const void *held);

#endif
