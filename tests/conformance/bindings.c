/* What the C API has for the sake of other languages. */
#include "traffic.h"

static bool at_third_call(void *calls)
{
    return ++*(int *)calls == 3;
}

CONFORMANCE(bindings, an_interrupted_wait_is_resumed, .ranks = 2)
{
    int calls = 0, value = comm_rank(comm) * 42;
    comm_request_t *request = NULL;
    if (comm_rank(comm) == 0) {
        request = started_recv(comm, VALUE(value), 1, 0);
        OK(comm_set_interrupt_hook(comm, at_third_call, &calls));
        FAILS(comm_wait(request), COMM_ERR_INTERRUPTED, "receive of 4 bytes from rank 1");
        OK(comm_set_interrupt_hook(comm, NULL, NULL));
    }
    await_all_ranks(comm);
    if (comm_rank(comm) == 1)
        request = started_send(comm, VALUE(value), 0, 0);
    OK(comm_wait(request));
    CHECK(value == 42, "the message was %d", value);
    OK(comm_request_free(request));
}

CONFORMANCE(bindings, macros_and_variadic_calls_have_plain_functions, .ranks = 1)
{
    FAILS(comm_fail_text(COMM_ERR_STATE, "100%s sure"), COMM_ERR_STATE, "100%s sure");
    for (int dim = 0; dim < COMM_MAX_DIMS; dim++)
        CHECK(comm_face(dim, -1) == COMM_FACE(dim, -1) && comm_face(dim, +1) == COMM_FACE(dim, +1), "dimension %d",
              dim);
    CHECK(comm_face(-1, +1) > COMM_ALL_FACES && comm_face(40, -1) > COMM_ALL_FACES, "a bad dimension gave a region");

    int native = 0;
    if (strcmp(comm_backend_name(comm), "single") == 0)
        FAILS(comm_export_fint(comm, &native), COMM_ERR_UNSUPPORTED, "backend");
}
