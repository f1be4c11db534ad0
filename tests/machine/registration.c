/* UCX's registration cache learns that pages are gone from the events that this program listens to. Each process must
 * get one for all the shared memory that it has used, before it uses the same addresses again. */
#include "backends.h"
#include "traffic.h"

#include <ucm/api/ucm.h>

enum { FACE_BYTES = 64 * KIB, SITES = 4, WATCHED = 3 };

/* Each rank is a process of its own. */
static struct {
    const char *start;
    bool dropped;
} watched[WATCHED];

static void note_unmapping(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)arg;
    uintptr_t start = (uintptr_t)event->vm_unmapped.address, end = start + event->vm_unmapped.size;
    for (int i = 0; i < WATCHED; i++)
        watched[i].dropped |= start <= (uintptr_t)watched[i].start && (uintptr_t)watched[i].start + FACE_BYTES <= end;
}

static void watch(int index, const void *start)
{
    watched[index].start = start;
    watched[index].dropped = false;
}

static const void *exchange(comm_t *comm, comm_halo_t *halo, void *field, bool in_place)
{
    comm_view_t view;
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
    OK(comm_halo_view(halo, 0, COMM_FACE(0, -1), &view));
    CHECK(view.in_place == in_place, "the ghost is%s in place", view.in_place ? "" : "n't");
    OK(comm_halo_release(halo));
    return view.base;
}

/* Rank 0 frees its field and then `others` more, which can overflow its list of freed fields. Rank 1 keeps its own. */
static void check_fields(comm_t *comm, comm_halo_t *halo, int others)
{
    void *field, *other;
    OK(comm_memory_allocate(comm, SITES * FACE_BYTES, &field));
    const void *ghost = exchange(comm, halo, field, true);
    watch(0, comm_rank(comm) == 0 ? field : ghost);
    if (comm_rank(comm) == 0) {
        OK(comm_memory_free(comm, field));
        CHECK(watched[0].dropped, "the owner got no event");
        for (int i = 0; i < others; i++) {
            OK(comm_memory_allocate(comm, 1, &other));
            OK(comm_memory_free(comm, other));
        }
        OK(comm_memory_allocate(comm, SITES * FACE_BYTES, &field));
    }
    CHECK(exchange(comm, halo, field, true) == ghost, "the new field has another address, so this proves nothing");
    CHECK(watched[0].dropped, "the reader got no event");
    watch(0, ghost);
    exchange(comm, halo, field, true);
    CHECK(!watched[0].dropped, "a live field was dropped");
    OK(comm_memory_free(comm, field));
}

/* A plan's ghosts are in a block that two ranks hold. Either may be the last to release it. */
static void check_ghosts(comm_t *comm, comm_grid_t *grid, int first)
{
    static char field[SITES * FACE_BYTES];
    comm_halo_t *halo;
    OK(comm_halo_create(grid, &COMM_HALO(.local = {SITES}, .site_bytes = FACE_BYTES), &halo));
    watch(1, exchange(comm, halo, field, false));
    watch(2, exchange(comm, halo, field, false));
    for (int turn = 0; turn < 2; turn++) {
        if (comm_rank(comm) == (first ^ turn))
            OK(comm_halo_free(halo));
        OK(comm_barrier(comm));
    }
    CHECK(watched[1].dropped && watched[2].dropped, "no event for the ghosts");
}

static int run_rank(comm_t *comm, void *arg)
{
    (void)arg;
    CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note_unmapping, NULL) == UCS_OK, "UCX can't hook the calls");
    comm_grid_t *grid;
    comm_halo_t *halo;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {SITES}, .site_bytes = FACE_BYTES, .ghosts = COMM_GHOSTS_IN_PLACE),
                        &halo));
    check_fields(comm, halo, 0);
    check_fields(comm, halo, 100);
    check_ghosts(comm, grid, 0);
    check_ghosts(comm, grid, 1);
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

static int run_process(int rank, void *arg)
{
    (void)rank;
    return comm_run(NULL, NULL, &COMM_OPTIONS(.backend = socket_backend(), .timeout = 30), run_rank, arg);
}

int main(void)
{
    return run_processes(2, run_process, NULL);
}
