/* Communication from inside kernels. Ranks may share a GPU, so nothing that waits for the whole device may come
 * between two kernels that need each other: all is allocated and loaded before the first launch. */
#include "comm_cuda.h"
#include "comm_window.h"
#include "device_memory.h"
#include "window_kernels.h"

#include <math.h>

enum { GHOST_BYTES = WINDOW_GROUPS * SLICE_BYTES, SLOTS = 2 * WINDOW_GROUPS };

typedef struct {
    comm_t *comm;
    comm_window_t *window;
    cudaStream_t stream;
    window_args_t args;
    unsigned char *pattern; /* what `source` starts with */
} rig_t;

/* The ranks that kernels can reach, for the runs that turn routes off. */
static comm_t *reachable_team(comm_t *comm)
{
    comm_route_t route;
    OK(comm_cuda_route(comm, next_rank(comm), &route));
    int32_t direct = route.kind == COMM_ROUTE_DEVICE || route.kind == COMM_ROUTE_IPC;
    OK(comm_allreduce(comm, &direct, 1, COMM_INT32, COMM_MIN));
    comm_t *team;
    OK(comm_split(comm, direct ? 0 : comm_rank(comm), -comm_rank(comm), &team));
    return team;
}

static rig_t open_rig(comm_t *whole, double timeout)
{
    comm_t *comm = reachable_team(whole);
    rig_t rig = {.comm = comm, .pattern = seeded_bytes(comm, GHOST_BYTES, 5)};
    OK(comm_window_create(comm, &COMM_WINDOW(.ghost_bytes = GHOST_BYTES, .slots = SLOTS, .timeout = timeout),
                          &rig.window));
    OK(comm_window_device(rig.window, &rig.args.window));
    CUDA(cudaStreamCreateWithFlags(&rig.stream, cudaStreamNonBlocking));
    rig.args.source = copied_to_device(comm, rig.pattern, GHOST_BYTES);
    rig.args.results = copied_to_device(comm, rig.pattern, WINDOW_THREADS * sizeof(int));
    struct cudaFuncAttributes attributes;
    CUDA(cudaFuncGetAttributes(&attributes, window_ring_kernel()));
    CUDA(cudaFuncGetAttributes(&attributes, window_barrier_kernel()));
    CUDA(cudaFuncGetAttributes(&attributes, window_call_kernel()));
    await_all_ranks(whole);
    return rig;
}

static void close_rig(comm_t *comm, rig_t *rig)
{
    OK(comm_window_check(rig->window));
    await_all_ranks(comm);
    CUDA(cudaStreamDestroy(rig->stream));
    CUDA(cudaFree(rig->args.source));
    CUDA(cudaFree(rig->args.results));
    free(rig->pattern);
    OK(comm_window_free(rig->window));
    OK(comm_free(rig->comm));
}

/* The result that all threads must agree on. */
static int result_of(const rig_t *rig, unsigned threads)
{
    const comm_t *comm = rig->comm;
    CUDA(cudaStreamSynchronize(rig->stream));
    int *results = copied_to_host(comm, rig->args.results, threads * sizeof *results), first = results[0];
    for (unsigned thread = 1; thread < threads; thread++)
        CHECK(results[thread] == first, "thread %u got %d, and thread 0 got %d", thread, results[thread], first);
    free(results);
    return first;
}

static int run(const rig_t *rig, const void *kernel, const window_args_t *args, unsigned threads)
{
    const comm_t *comm = rig->comm;
    CUDA(comm_kernel_launch(kernel, 1, threads, args, rig->stream));
    return result_of(rig, threads);
}

static int run_call(const rig_t *rig, const window_args_t *args)
{
    unsigned threads = args->scope == COMM_SCOPE_BLOCK ? WINDOW_THREADS : args->scope == COMM_SCOPE_WARP ? 5 : 1;
    return run(rig, window_call_kernel(), args, threads);
}

static int on_slot(const rig_t *rig, int call, int peer, int slot)
{
    window_args_t args = rig->args;
    args.call = call;
    args.peer = peer;
    args.slot = slot;
    return run_call(rig, &args);
}

static int put(const rig_t *rig, int peer, size_t offset, unsigned char *source, size_t bytes)
{
    window_args_t args = rig->args;
    args.call = COMM_WINDOW_PUT;
    args.peer = peer;
    args.offset = offset;
    args.source = source;
    args.bytes = bytes;
    return run_call(rig, &args);
}

static void run_in_every_scope_and_form(comm_t *comm, const void *kernel)
{
    rig_t rig = open_rig(comm, 60);
    for (int variant = 0; variant < 6; variant++) {
        rig.args.scope = variant / 2;
        rig.args.handle = variant % 2 ? comm_window_handle(rig.window) : NULL;
        int wrong = run(&rig, kernel, &rig.args, WINDOW_THREADS);
        CHECK(wrong == 0, "%d faults in scope %d, form %d", wrong, rig.args.scope, variant % 2);
    }
    close_rig(comm, &rig);
}

CONFORMANCE(window, puts_and_signals_round_a_ring)
{
    run_in_every_scope_and_form(comm, window_ring_kernel());
}

CONFORMANCE(window, barrier_orders_stores)
{
    run_in_every_scope_and_form(comm, window_barrier_kernel());
}

CONFORMANCE(window, graph_replays)
{
    rig_t rig = open_rig(comm, 60);
    rig.args.scope = COMM_SCOPE_WARP;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CUDA(cudaStreamBeginCapture(rig.stream, cudaStreamCaptureModeThreadLocal));
    CUDA(comm_kernel_launch(window_ring_kernel(), 1, WINDOW_THREADS, &rig.args, rig.stream));
    CUDA(cudaStreamEndCapture(rig.stream, &graph));
    CUDA(cudaGraphInstantiate(&replay, graph, 0));
    await_all_ranks(comm);
    for (int i = 0; i < 3; i++) {
        CUDA(cudaGraphLaunch(replay, rig.stream));
        CHECK(result_of(&rig, WINDOW_THREADS) == 0, "replay %d", i);
    }
    await_all_ranks(comm);
    CUDA(cudaGraphExecDestroy(replay));
    CUDA(cudaGraphDestroy(graph));
    close_rig(comm, &rig);
}

CONFORMANCE(window, put_copies_any_alignment, .ranks = 1)
{
    static const size_t offsets[] = {0, 1, 4, 8, 18}, sizes[] = {0, 3, 16, 333};
    rig_t rig = open_rig(comm, 60);
    rig.args.scope = COMM_SCOPE_WARP;
    unsigned char expected[GHOST_BYTES] = {0};
    for (int i = 0; i < 5 * 5 * 4; i++) {
        size_t to = offsets[i % 5], from = offsets[i / 5 % 5] + 16 * (size_t)i, bytes = sizes[i / 25];
        CHECK(put(&rig, 0, to, rig.args.source + from, bytes) == COMM_DEVICE_OK, "put %d", i);
        memcpy(expected + to, rig.pattern + from, bytes);
        unsigned char *ghosts = copied_to_host(comm, comm_window_ghosts(rig.window), GHOST_BYTES);
        CHECK(memcmp(ghosts, expected, GHOST_BYTES) == 0, "%zu bytes from offset %zu to %zu", bytes, from, to);
        free(ghosts);
    }
    close_rig(comm, &rig);
}

/* A signal from one peer, or on one slot, releases no other wait. */
CONFORMANCE(window, waits_time_out_and_can_be_repeated, .ranks = 2)
{
    rig_t rig = open_rig(comm, 0.002);
    int me = comm_rank(rig.comm), peer = next_rank(rig.comm);
    for (rig.args.scope = 0; rig.args.scope <= COMM_SCOPE_BLOCK; rig.args.scope++) {
        CHECK(on_slot(&rig, COMM_WINDOW_WAIT, peer, 3) == COMM_DEVICE_TIMEOUT, "before any signal");
        FAILS(comm_window_check(rig.window), COMM_ERR_TIMEOUT, "a wait in a kernel gave up on rank");
        CHECK(strstr(comm_error(), peer ? "rank 1, slot 3" : "rank 0, slot 3"), "%s", comm_error());
        OK(comm_window_check(rig.window));
        await_all_ranks(comm);
        CHECK(on_slot(&rig, COMM_WINDOW_SIGNAL, peer, 3) == 0 && on_slot(&rig, COMM_WINDOW_SIGNAL, peer, 3) == 0,
              "two");
        await_all_ranks(comm);
        CHECK(on_slot(&rig, COMM_WINDOW_WAIT, peer, 2) == COMM_DEVICE_TIMEOUT, "another slot");
        CHECK(peer == me || on_slot(&rig, COMM_WINDOW_WAIT, me, 3) == COMM_DEVICE_TIMEOUT, "another peer");
        CHECK(on_slot(&rig, COMM_WINDOW_WAIT, peer, 3) == 0 && on_slot(&rig, COMM_WINDOW_WAIT, peer, 3) == 0, "two");
        FAILS(comm_window_check(rig.window), COMM_ERR_TIMEOUT, "slot 2");
    }
    close_rig(comm, &rig);
}

CONFORMANCE(window, barrier_names_the_absent_rank, .ranks = 2)
{
    rig_t rig = open_rig(comm, 0.002);
    int me = comm_rank(rig.comm);
    for (rig.args.scope = 0; rig.args.scope <= COMM_SCOPE_BLOCK; rig.args.scope++) {
        if (me == 0 && comm_size(rig.comm) == 2) {
            CHECK(on_slot(&rig, COMM_WINDOW_BARRIER, 0, 1) == COMM_DEVICE_TIMEOUT, "alone");
            FAILS(comm_window_check(rig.window), COMM_ERR_TIMEOUT, "a barrier in a kernel gave up on rank 1, slot 1");
        }
        for (int turn = 1; turn >= 0; turn--) {
            await_all_ranks(comm);
            CHECK(me != turn || on_slot(&rig, COMM_WINDOW_BARRIER, 0, 1) == COMM_DEVICE_OK, "once both have come");
        }
    }
    close_rig(comm, &rig);
}

CONFORMANCE(window, kernels_refuse_bad_arguments, .ranks = 1)
{
    rig_t rig = open_rig(comm, 60);
    rig.args.scope = COMM_SCOPE_WARP;
#define REFUSED(call, text)                                                                                            \
    CHECK((call) == COMM_DEVICE_BAD_ARGUMENT, text);                                                                   \
    FAILS(comm_window_check(rig.window), COMM_ERR_ARGUMENT, text)
    REFUSED(put(&rig, 0, 1999, rig.args.source, 2), "2 bytes for offset 1999, but rank 0 has 2000");
    REFUSED(put(&rig, 0, SIZE_MAX, rig.args.source, 2), "but rank 0 has 2000");
    REFUSED(put(&rig, 0, 0, NULL, 2), "NULL as the source");
    REFUSED(put(&rig, 1, 0, rig.args.source, 2), "a put in a kernel named rank 1");
    REFUSED(on_slot(&rig, COMM_WINDOW_SIGNAL, -2, 0), "a signal in a kernel named rank -2");
    REFUSED(on_slot(&rig, COMM_WINDOW_WAIT, 0, SLOTS), "slot 4, but the slots are 0 to 3");
    REFUSED(on_slot(&rig, COMM_WINDOW_BARRIER, 0, -1), "a barrier in a kernel named slot -1");
    CHECK(put(&rig, COMM_NO_RANK, 5000, NULL, 8) == 0 && on_slot(&rig, COMM_WINDOW_SIGNAL, COMM_NO_RANK, 0) == 0 &&
              on_slot(&rig, COMM_WINDOW_WAIT, COMM_NO_RANK, 0) == 0,
          "beyond an open edge");
    rig.args.scope = 3;
    REFUSED(on_slot(&rig, COMM_WINDOW_WAIT, 0, 0), "the scope 3");
    close_rig(comm, &rig);
}

CONFORMANCE(window, bad_options_fail_on_all_ranks)
{
    comm_window_t *window;
    bool is_last = comm_rank(comm) == comm_size(comm) - 1;
    FAILS(comm_window_create(comm, &COMM_WINDOW(.slots = is_last ? -1 : 1), &window), COMM_ERR_ARGUMENT, "slots is -1");
    FAILS(comm_window_create(comm, &COMM_WINDOW(.timeout = is_last ? NAN : 1), &window), COMM_ERR_ARGUMENT, "timeout");
    FAILS(comm_window_create(comm, &COMM_WINDOW(.ghost_bytes = SIZE_MAX), &window), COMM_ERR_ARGUMENT, "too large");
    if (comm_size(comm) > 1)
        FAILS(comm_window_create(comm, &COMM_WINDOW(.slots = 1 + is_last), &window), COMM_ERR_MISMATCH, "slots");
    CHECK(window == NULL, "a window was made");
}

CONFORMANCE(window, unreachable_peers_are_refused, .min_ranks = 2)
{
    const comm_options_t settings[] = {COMM_OPTIONS(.device_copy = COMM_OFF, .cuda_ipc = COMM_OFF),
                                       COMM_OPTIONS(.ranks_per_host = 1)};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        comm_t *clone;
        comm_window_t *window;
        OK(comm_clone(comm, &settings[i], &clone));
        FAILS(comm_window_create(clone, NULL, &window), COMM_ERR_UNSUPPORTED,
              "kernels of rank 0 can't reach the memory of rank 1: ");
        OK(comm_finalize(clone));
    }
}
