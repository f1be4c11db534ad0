/* Messages that are ordered by a stream, and those that go from GPU to GPU. */
#include "device_memory.h"
#include "stamps.h"

typedef struct {
    comm_t *comm;
    cudaStream_t stream;
    size_t bytes;
    char *source, *sent, *received, *kept; /* in device memory */
    comm_request_t *ends[2], *both;
} ring_t;

static ring_t open_ring(comm_t *comm, size_t block, size_t count, bool in_pinned_memory)
{
    ring_t ring = {comm, new_stream(comm), .bytes = 2 * block * count};
    unsigned char *data = seeded_bytes(comm, ring.bytes + 64, (uint64_t)comm_rank(comm));
    ring.source = copied_to_device(comm, data, ring.bytes + 64);
    ring.kept = copied_to_device(comm, data, ring.bytes);
    for (int i = 0; i < 2; i++) {
        void *memory = NULL;
        CUDA(in_pinned_memory ? cudaMallocHost(&memory, ring.bytes) : cudaMalloc(&memory, ring.bytes));
        *(i ? &ring.sent : &ring.received) = memory;
    }
    free(data);
    ring.ends[0] =
        declared_recv(comm, comm_strided(ring.received, block, count, 2 * (ptrdiff_t)block), previous_rank(comm), 0);
    ring.ends[1] = declared_send(comm, comm_strided(ring.sent, block, count, 2 * (ptrdiff_t)block), next_rank(comm), 0);
    OK(comm_declare_group(comm, ring.ends, 2, &ring.both));
    OK(comm_cuda_request_set_stream(ring.both, ring.stream));
    return ring;
}

/* The data is written late, and both buffers are overwritten at once after the wait. Only stream order protects them.
 */
static void pass_on_stream(ring_t *ring, size_t block, int round)
{
    comm_t *comm = ring->comm;
    if (comm_rank(comm) == round % comm_size(comm))
        delay_stream(comm, ring->stream);
    CUDA(cudaMemcpyAsync(ring->sent, ring->source + round, ring->bytes, cudaMemcpyDefault, ring->stream));
    CUDA(cudaMemsetAsync(ring->received, 0, ring->bytes, ring->stream));
    OK(comm_start(ring->both));
    OK(comm_wait(ring->both));
    CUDA(cudaMemsetAsync(ring->sent, 0, ring->bytes, ring->stream));
    CUDA(cudaMemcpyAsync(ring->kept, ring->received, ring->bytes, cudaMemcpyDefault, ring->stream));
    CUDA(cudaMemsetAsync(ring->received, 0, ring->bytes, ring->stream));
    OK(comm_cuda_synchronize(comm, ring->stream));
    unsigned char *expected = seeded_bytes(comm, ring->bytes + 64, (uint64_t)previous_rank(comm));
    char *got = copied_to_host(comm, ring->kept, ring->bytes);
    for (size_t at = 0; at < ring->bytes; at += 2 * block)
        CHECK(memcmp(got + at, expected + round + at, block) == 0 && got[at + block] == 0, "round %d, byte %zu", round,
              at);
    free(expected);
    free(got);
}

static void close_ring(ring_t *ring, bool in_pinned_memory)
{
    comm_t *comm = ring->comm;
    OK(comm_request_free(ring->both));
    for (int i = 0; i < 2; i++) {
        OK(comm_request_free(ring->ends[i]));
        CUDA((in_pinned_memory ? cudaFreeHost : cudaFree)(i ? ring->sent : ring->received));
    }
    CUDA(cudaFree(ring->source));
    CUDA(cudaFree(ring->kept));
    CUDA(cudaStreamDestroy(ring->stream));
}

CONFORMANCE(gpu_message, requests_follow_their_stream)
{
    const comm_options_t modes[] = {COMM_OPTIONS(.loopback = COMM_ON), COMM_OPTIONS(.shm = COMM_OFF),
                                    COMM_OPTIONS(.verify = COMM_ON)};
    static const size_t shapes[][2] = {{20000, 1}, {48, 300}};
    for (int mode = 0; mode < COUNT_OF(modes); mode++) {
        comm_t *family = family_with(comm, comm_size(comm), modes[mode]);
        for (int variant = 0; variant < 3; variant++) {
            ring_t ring = open_ring(family, shapes[variant % 2][0], shapes[variant % 2][1], variant == 2);
            for (int round = 0; round < 4; round++)
                pass_on_stream(&ring, shapes[variant % 2][0], round);
            close_ring(&ring, variant == 2);
        }
        OK(comm_finalize(family));
    }
}

/* Rank 0 sends from device memory, and rank 1 checks what it gets and by which route. */
static void pass(comm_t *comm, size_t bytes, size_t room, bool into_device, comm_route_kind_t expected)
{
    unsigned char *data = seeded_bytes(comm, bytes, bytes), *host = conformance_allocate(comm, room + bytes);
    char *device = copied_to_device(comm, comm_rank(comm) ? host : data, comm_rank(comm) ? room : bytes);
    void *target = into_device ? (void *)device : host;
    comm_request_t *request = comm_rank(comm) ? declared_recv(comm, comm_contiguous(target, room), 0, 0)
                                              : declared_send(comm, comm_contiguous(device, bytes), 1, 0);
    comm_route_t route;
    OK(comm_request_route(request, &route));
    CHECK(route.kind == expected || (comm_rank(comm) && !into_device), "%s: %s", comm_route_name(route.kind),
          route.reason);
    if (comm_rank(comm))
        OK(comm_request_allow_short(request));
    await_all_ranks(comm);
    OK(comm_start(request));
    if (comm_rank(comm) && room < bytes) {
        FAILS(comm_wait(request), COMM_ERR_LENGTH, "");
    } else {
        OK(comm_wait(request));
        char *got = copied_to_host(comm, comm_rank(comm) ? target : device, bytes);
        CHECK(memcmp(got, data, bytes) == 0, "%zu bytes", bytes);
        free(got);
    }
    OK(comm_request_free(request));
    await_all_ranks(comm);
    CUDA(cudaFree(device));
    free(data);
    free(host);
}

CONFORMANCE_ON_PART(gpu_message, within_a_host_they_go_from_gpu_to_gpu_after_the_first, 2, false)
{
    comm_route_kind_t direct = strcmp(comm_backend_name(comm), "single") == 0 ? COMM_ROUTE_DEVICE : COMM_ROUTE_IPC;
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
    pass(family, 1000, 1000, true, COMM_ROUTE_STAGED);
    pass(family, 1000, 1000, true, direct);
    pass(family, 1000, 1000, false, direct);
    pass(family, 999, 4000, true, direct);
    pass(family, 1000, 8, true, direct);
    for (int i = 0; i < 3; i++) /* the first needs a new block, which the receiver has yet to map */
        pass(family, 5 * MIB, 5 * MIB, i < 2, direct);
    OK(comm_finalize(family));

    comm_switch_t mine = comm_rank(comm) ? COMM_OFF : COMM_ON;
    family = family_with(comm, 2, COMM_OPTIONS(.device_copy = mine, .cuda_ipc = mine));
    for (int i = 0; i < 3; i++)
        pass(family, 1000, 1000, true, COMM_ROUTE_STAGED);
    OK(comm_finalize(family));
}

/* The send is complete and freed, but its data still lies on the sender's old GPU. */
CONFORMANCE_ON_PART(gpu_message, a_rank_cannot_change_its_device_under_a_message, 2, false)
{
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
    int device, got = 0, *word = copied_to_device(comm, &(int){7}, sizeof(int));
    CUDA(cudaGetDevice(&device));
    pass(family, 1000, 1000, true, COMM_ROUTE_STAGED);
    if (comm_rank(comm) == 0)
        finish_request(family, started_send(family, comm_contiguous(word, sizeof *word), 1, 0));
    FAILS(comm_cuda_use_device(family, device), COMM_ERR_STATE, "rank 1 has yet to receive");
    if (comm_rank(comm) == 1)
        finish_request(family, started_recv(family, VALUE(got), 0, 0));
    CHECK(got == 7 * comm_rank(comm), "%d", got);
    OK(comm_cuda_use_device(family, device));
    OK(comm_finalize(family));
    CUDA(cudaFree(word));
}

CONFORMANCE(gpu_message, one_that_waits_for_its_stream_is_not_overtaken)
{
    cudaStream_t stream = new_stream(comm);
    int *first = copied_to_device(comm, &(int){1}, sizeof(int)), second = 2, got[2] = {0};
    comm_request_t *late = declared_send(comm, comm_contiguous(first, sizeof *first), next_rank(comm), 0);
    OK(comm_cuda_request_set_stream(late, stream));
    delay_stream(comm, stream);
    OK(comm_start(late));
    FAILS(comm_cuda_request_set_stream(late, NULL), COMM_ERR_STATE, "is started");
    comm_request_t *early = started_send(comm, VALUE(second), next_rank(comm), 0);
    for (int i = 0; i < 2; i++)
        finish_request(comm, started_recv(comm, VALUE(got[i]), previous_rank(comm), 0));
    CHECK(got[0] == 1 && got[1] == 2, "%d came before %d", got[0], got[1]);
    finish_request(comm, early);
    finish_request(comm, late);
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(first));
}

CONFORMANCE(gpu_message, what_a_stream_cannot_order_is_refused)
{
    cudaStream_t stream = new_stream(comm);
    int *word = copied_to_device(comm, &(int){1}, sizeof(int));
    const char *reason;
    comm_request_t *members[] = {declared_send(comm, comm_contiguous(word, sizeof *word), next_rank(comm), 0), NULL},
                   *group;
    OK(comm_declare_collective(comm, &COMM_COLLECTIVE(.kind = COMM_BARRIER), &members[1]));
    OK(comm_declare_group(comm, members, 2, &group));
    FAILS(comm_cuda_request_set_stream(group, stream), COMM_ERR_UNSUPPORTED, "barrier");
    CHECK(!comm_cuda_request_can_capture(group, &reason) && strstr(reason, "host drives"), "%s", reason);
    OK(comm_cuda_request_set_stream(members[0], stream));
    await_all_ranks(comm);
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    FAILS(comm_start(members[0]), COMM_ERR_STATE, "can't be captured");
    CUDA(cudaGraphExecDestroy(end_capture(comm, stream)));
    OK(comm_request_free(group));
    OK(comm_request_free(members[0]));
    OK(comm_request_free(members[1]));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(word));
}
