#include "bootstrap/setup.h"

#include "core/family.h"

#include <assert.h>
#include <time.h>

enum { RETRIES = 4, NANOSECONDS_BETWEEN_RETRIES = 500000 };

static bool should_retry(const lc_message_t *message, int *retries)
{
    /* Only a message that failed for lack of memory is tried again, and only if none of it can have been sent. In
     * checking mode a message has two parts, its data and its checksum, and one of them may have gone. */
    if (message->active || message->status != COMM_ERR_MEMORY || lc_verifying(message->comm) || ++*retries > RETRIES)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_BETWEEN_RETRIES}, NULL);
    return true;
}

void lc_setup_start(lc_message_t *message, comm_buffer_t buffer)
{
    int retries = 0;
    do
        lc_message_start(message, buffer);
    while (should_retry(message, &retries));
}

static int note_outcome(const lc_message_t *message, int status)
{
    if (status != COMM_OK) {
        message->comm->is_out_of_step = true;
        message->comm->family->setup.all_know = false;
    }
    return status;
}

int lc_setup_wait(lc_message_t *message, const char *call)
{
    int status = lc_message_wait(message, call);
    for (int retries = 0; should_retry(message, &retries); status = lc_message_wait(message, call))
        lc_message_start(message, message->buffer);
    return note_outcome(message, status);
}

int lc_setup_run(comm_t *comm, const char *call, lc_space_t space, const lc_setup_message_t *messages, int count)
{
    assert(count <= LC_MOST_SETUP_MESSAGES);
    if (comm->is_out_of_step && space != LC_SPACE_EXIT) {
        comm->family->setup.all_know = false;
        return lc_fail(comm, COMM_ERR_STATE, call,
                       "an earlier creation on this communicator timed out or broke off, so its ranks may be out of "
                       "step, and nothing more can be created on it");
    }
    lc_message_t running[LC_MOST_SETUP_MESSAGES];
    for (int i = 0; i < count; i++) {
        lc_message_init(&running[i], comm, messages[i].direction, messages[i].rank, space, 0, call);
        lc_setup_start(&running[i], messages[i].buffer);
    }
    /* Messages that have already failed are reported before any wait. After a send that failed at its start, this rank
     * would otherwise wait for an answer that can't come. */
    int status = COMM_OK;
    for (int i = count - 1; i >= 0 && status == COMM_OK; i--)
        if (lc_message_done(&running[i]))
            status = note_outcome(&running[i], lc_message_result(&running[i], call));
    for (int i = 0; i < count && status == COMM_OK; i++)
        status = lc_setup_wait(&running[i], call);
    for (int i = 0; i < count; i++)
        lc_message_destroy(&running[i]);
    return status;
}

int lc_setup_move(comm_t *comm, const char *call, unsigned direction, int rank, void *data, size_t bytes)
{
    return lc_setup_run(comm, call, LC_SPACE_SETUP,
                        &(lc_setup_message_t){direction, rank, comm_contiguous(data, bytes)}, 1);
}
