#include "core/backend.h"

#include "base/clock.h"
#include "core/family.h"

#include <sched.h>
#include <string.h>

#define GRACE (100 * LC_MILLISECOND)

void lc_backend_init(lc_backend_t *backend, const comm_backend_t *given, const comm_backend_limits_t *limits)
{
    *backend = (lc_backend_t){.given = given,
                              .limits = *limits,
                              .checks_thread = limits->threads == COMM_BACKEND_MAIN_THREAD,
                              .opener = pthread_self()};
    memcpy(&backend->slots, given, given->size < sizeof *given ? given->size : sizeof *given);
    backend->matches =
        limits->tags >= COMM_BACKEND_FEWEST_TAGS && limits->largest_message == SIZE_MAX && backend->slots.cancel;
}

void lc_backend_check_thread(const comm_t *comm)
{
    lc_backend_t *backend = &comm->family->backend;
    if (pthread_equal(backend->opener, pthread_self()))
        return;
    backend->checks_thread = false;
    lc_log(comm,
           "a second thread is using this communicator, but the %s backend was started for its main thread alone; "
           "start it with MPI_THREAD_SERIALIZED or higher",
           backend->slots.name);
}

/* Gives a transfer that can't be canceled up to GRACE to finish, by polling it. It doesn't wait if another transfer was
 * given up on within the last GRACE, since thousands may be released in a row. */
static void let_finish(lc_backend_t *backend, comm_transfer_t *transfer)
{
    uint64_t began = lc_now();
    if (backend->gave_up_at && began - backend->gave_up_at < GRACE)
        return;
    comm_backend_result_t result = {0};
    while (backend->slots.test(transfer, &result) == COMM_OK && !result.done && lc_now() - began < GRACE)
        sched_yield();
}

bool lc_backend_release(lc_family_t *family, comm_transfer_t *transfer, lc_buffer_owner_t owner)
{
    lc_backend_t *backend = &family->backend;
    /* Only a backend whose ranks are threads has `prepare`. If such a backend can cancel receives, it can withdraw
     * sends too, so there is no need to wait for the transfer. */
    if (owner == LC_USERS_AWAITED && !(backend->slots.prepare && backend->slots.cancel))
        let_finish(backend, transfer);
    if (backend->slots.release(transfer))
        return true;
    backend->transfers_kept++;
    if (owner != LC_OWN_MEMORY) {
        backend->buffers_kept++;
        backend->gave_up_at = lc_now();
    }
    return false;
}
