/* The CPU's side of windows (comm_window.h). Each rank keeps its part of a window in one peer buffer
 * (device/peer_buffer.h), which all ranks of the team map. */
#include "comm_window.h"

#include "bootstrap/agree.h"
#include "core/progress_thread.h"
#include "device/peer_buffer.h"

#include <stdlib.h>

#define DEFAULT_TIMEOUT_SECONDS 10.0
#define MAX_TIMEOUT_SECONDS 1e9

enum { ALIGNMENT = 256 };

_Static_assert(COMM_DEVICE_BAD_ARGUMENT == (int)COMM_ERR_ARGUMENT && COMM_DEVICE_TIMEOUT == (int)COMM_ERR_TIMEOUT,
               "a kernel's statuses are the host's");

/* The offsets of the parts of a window's device memory, which are the same on all ranks. The memory starts with the
 * comm_device_window_t that comm_window_handle points at. `rows` has one row for each rank, with the signal counters
 * that this other rank writes. `counts` also has one row for each rank, in which the owner counts the signals that it
 * has sent to that rank and consumed from it. */
typedef struct {
    size_t peers, fault, barriers_passed, counts, rows, ghosts;
    size_t row_bytes; /* the size of a row: whole cache lines, so that no two peers write to one line */
} layout_t;

struct comm_window {
    lc_handle_t handle;
    layout_t layout;
    lc_peer_buffer_t *buffer;
    lc_mapping_t *mappings; /* the mappings of the other ranks' buffers, in rank order */
    uint64_t *ghost_bytes;  /* the size of each rank's ghosts, indexed by rank */
    comm_device_window_t device;
};

static size_t aligned(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static layout_t lay_out(size_t ranks, size_t slots)
{
    layout_t layout = {.peers = aligned(sizeof(comm_device_window_t)),
                       .row_bytes = aligned(2 * slots * sizeof(comm_word_t))};
    layout.fault = layout.peers + aligned(ranks * sizeof(comm_window_peer_t));
    layout.barriers_passed = layout.fault + aligned(sizeof(comm_window_fault_t));
    layout.counts = layout.barriers_passed + layout.row_bytes;
    layout.rows = layout.counts + ranks * layout.row_bytes;
    layout.ghosts = layout.rows + ranks * layout.row_bytes;
    return layout;
}

static void destroy(comm_t *comm, comm_window_t *window)
{
    if (!window)
        return;
    LC_ON_RANKS_GPU(comm);
    if (window->mappings)
        lc_mappings_close(window->mappings, comm->size);
    lc_peer_buffer_destroy(comm, window->buffer);
    free(window->mappings);
    free(window->ghost_bytes);
    free(window);
}

static void destroy_handle(lc_handle_t *handle)
{
    comm_t *comm = handle->comm;
    lc_handle_remove(handle);
    destroy(comm, LC_CONTAINER(handle, comm_window_t, handle));
}

static int read_options(const comm_t *comm, const char *call, const void *given, comm_window_options_t *options)
{
    COMM_TRY(lc_read_options(comm, call, given, options, sizeof *options));
    if (options->slots < 0 || options->slots > COMM_MAX_WINDOW_SLOTS)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "slots is %d, and must be from 1 to %d", options->slots,
                       COMM_MAX_WINDOW_SLOTS);
    if (!(options->timeout >= 0 && options->timeout <= MAX_TIMEOUT_SECONDS))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "timeout is %g, and must be from 0 to %g seconds",
                       options->timeout, MAX_TIMEOUT_SECONDS);
    if (options->ghost_bytes > PTRDIFF_MAX / 2)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "ghost_bytes %zu is too large", options->ghost_bytes);
    options->slots = options->slots ? options->slots : 1;
    options->timeout = options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT_SECONDS;
    return COMM_OK;
}

static int allocate(comm_t *comm, const char *call, const comm_window_options_t *options, comm_window_t **made)
{
    comm_window_t *window = *made = calloc(1, sizeof *window);
    if (!window)
        return lc_out_of_memory(comm, call);
    window->mappings = calloc((size_t)comm->size, sizeof *window->mappings);
    window->ghost_bytes = calloc((size_t)comm->size, sizeof *window->ghost_bytes);
    if (!window->mappings || !window->ghost_bytes)
        return lc_out_of_memory(comm, call);
    window->layout = lay_out((size_t)comm->size, (size_t)options->slots);
    return lc_peer_buffer_create(comm, call, window->layout.ghosts + options->ghost_bytes, &window->buffer);
}

/* Collective. Maps the other ranks' buffers, and fails if one can't be mapped. */
static int map_peers(comm_t *comm, const char *call, comm_window_t *window)
{
    for (int i = 0; i < comm->size - 1; i++)
        window->mappings[i].rank = i < comm->rank ? i : i + 1;
    COMM_TRY(lc_mappings_open(comm, call, window->buffer, window->mappings, comm->size - 1));
    for (const lc_mapping_t *mapping = window->mappings; mapping < window->mappings + comm->size - 1; mapping++)
        if (!mapping->base)
            return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "kernels of rank %d can't reach the memory of rank %d: %s",
                           comm->rank, mapping->rank, mapping->route.reason);
    return COMM_OK;
}

static char *base_of(const comm_t *comm, const comm_window_t *window, int rank)
{
    return rank == comm->rank ? lc_peer_buffer_base(window->buffer) : window->mappings[rank - (rank > comm->rank)].base;
}

static comm_word_t *words_at(char *base, size_t offset)
{
    return (comm_word_t *)(void *)(base + offset);
}

static comm_window_peer_t describe_peer(const comm_t *comm, const comm_window_t *window, int rank)
{
    const layout_t *layout = &window->layout;
    char *mine = base_of(comm, window, comm->rank), *theirs = base_of(comm, window, rank);
    comm_word_t *counts = words_at(mine, layout->counts + (size_t)rank * layout->row_bytes);
    return (comm_window_peer_t){.ghosts = theirs + layout->ghosts,
                                .ghost_bytes = window->ghost_bytes[rank],
                                .outgoing = words_at(theirs, layout->rows + (size_t)comm->rank * layout->row_bytes),
                                .incoming = words_at(mine, layout->rows + (size_t)rank * layout->row_bytes),
                                .sent = counts,
                                .taken = counts + window->device.slots};
}

static int publish(comm_t *comm, const char *call, const comm_window_options_t *options, comm_window_t *window)
{
    char *base = lc_peer_buffer_base(window->buffer);
    window->device = (comm_device_window_t){.rank = comm->rank,
                                            .size = comm->size,
                                            .slots = options->slots,
                                            .timeout_ns = (comm_word_t)(options->timeout * 1e9),
                                            .peers = (const void *)(base + window->layout.peers),
                                            .barriers_passed = words_at(base, window->layout.barriers_passed),
                                            .fault = (void *)(base + window->layout.fault)};
    COMM_TRY(lc_gpu_copy_now(comm, call, base, &window->device, sizeof window->device));
    comm_window_peer_t *peers = malloc((size_t)comm->size * sizeof *peers);
    if (!peers)
        return lc_out_of_memory(comm, call);
    for (int rank = 0; rank < comm->size; rank++)
        peers[rank] = describe_peer(comm, window, rank);
    int status = lc_gpu_copy_now(comm, call, base + window->layout.peers, peers, (size_t)comm->size * sizeof *peers);
    free(peers);
    return status;
}

static int connect_team(comm_t *comm, const char *call, const comm_window_options_t *options, comm_window_t *window)
{
    uint64_t ghost_bytes = options->ghost_bytes;
    COMM_TRY(lc_gather_all(comm, call, &ghost_bytes, window->ghost_bytes, sizeof ghost_bytes));
    int status = map_peers(comm, call, window);
    return lc_agree(comm, call, status == COMM_OK ? publish(comm, call, options, window) : status);
}

int comm_window_create(comm_t *team, const comm_window_options_t *options, comm_window_t **window)
{
    LC_REQUIRE(NULL, __func__, team);
    LC_ENTER(team);
    if (window)
        *window = NULL;
    comm_window_options_t chosen = {0};
    comm_window_t *made = NULL;
    int mine = window ? read_options(team, __func__, options, &chosen)
                      : lc_fail(team, COMM_ERR_ARGUMENT, __func__, "window is NULL");
    if (mine == COMM_OK)
        mine = allocate(team, __func__, &chosen, &made);
    int status = lc_agree_on(team, __func__, mine, &(lc_agreed_value_t){"slots", -1, chosen.slots}, 1);
    if (status == COMM_OK && mine == COMM_OK)
        status = connect_team(team, __func__, &chosen, made);
    if (status != COMM_OK || mine != COMM_OK) {
        destroy(team, made);
        return status;
    }
    lc_handle_add(team, &made->handle, "window", destroy_handle);
    *window = made;
    return COMM_OK;
}

int comm_window_free(comm_window_t *window)
{
    LC_ENTER(window ? window->handle.comm : NULL);
    if (window)
        destroy_handle(&window->handle);
    return COMM_OK;
}

int comm_window_device(const comm_window_t *window, comm_device_window_t *device)
{
    LC_REQUIRE(NULL, __func__, window);
    LC_REQUIRE(window->handle.comm, __func__, device);
    *device = window->device;
    return COMM_OK;
}

const void *comm_window_handle(const comm_window_t *window)
{
    return window ? lc_peer_buffer_base(window->buffer) : NULL;
}

void *comm_window_ghosts(const comm_window_t *window)
{
    return window ? lc_peer_buffer_base(window->buffer) + window->layout.ghosts : NULL;
}

static int explain(const comm_window_t *window, const char *call, const comm_window_fault_t *fault)
{
    static const char *const names[] = {"put", "signal", "wait", "barrier"};
    const comm_t *comm = window->handle.comm;
    const char *name = names[(fault->call - COMM_WINDOW_PUT) % 4];
    if (fault->status == COMM_DEVICE_TIMEOUT)
        return lc_fail(comm, COMM_ERR_TIMEOUT, call, "a %s in a kernel gave up on rank %d, slot %d, after %g s", name,
                       fault->peer, fault->slot, (double)window->device.timeout_ns / 1e9);
#define REFUSED(format, ...) lc_fail(comm, COMM_ERR_ARGUMENT, call, "a %s in a kernel " format, name, __VA_ARGS__)
    if ((unsigned)fault->scope > COMM_SCOPE_BLOCK)
        return REFUSED("was given the scope %d, which is no comm_scope_t", fault->scope);
    if (fault->peer < COMM_NO_RANK || fault->peer >= comm->size)
        return REFUSED("named rank %d, but the ranks are 0 to %d", fault->peer, comm->size - 1);
    if (fault->call != COMM_WINDOW_PUT)
        return REFUSED("named slot %d, but the slots are 0 to %d", fault->slot, window->device.slots - 1);
    comm_word_t room = window->ghost_bytes[fault->peer];
    if (fault->offset <= room && fault->bytes <= room - fault->offset)
        return REFUSED("had NULL as the source of %llu bytes", fault->bytes);
    return REFUSED("had %llu bytes for offset %llu, but rank %d has %llu bytes of ghosts", fault->bytes, fault->offset,
                   fault->peer, room);
#undef REFUSED
}

int comm_window_check(comm_window_t *window)
{
    LC_REQUIRE(NULL, __func__, window);
    LC_ENTER(window->handle.comm);
    comm_window_fault_t fault, none = {0};
    COMM_TRY(lc_gpu_copy_now(window->handle.comm, __func__, &fault, window->device.fault, sizeof fault));
    if (!fault.call)
        return COMM_OK;
    COMM_TRY(lc_gpu_copy_now(window->handle.comm, __func__, window->device.fault, &none, sizeof none));
    return explain(window, __func__, &fault);
}
