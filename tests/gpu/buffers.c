/* Device pointers where host pointers go, and who has which GPU. */
#include "device_memory.h"
#include "stamps.h"

typedef enum { PAGEABLE, DEVICE, POOLED, MANAGED, PINNED, KINDS } kind_t;

static char *filled(comm_t *comm, kind_t kind, size_t bytes, uint64_t seed)
{
    unsigned char *source = seeded_bytes(comm, bytes, seed);
    void *memory = NULL;
    if (kind == PAGEABLE)
        return (char *)source;
    CUDA(kind == DEVICE    ? cudaMalloc(&memory, bytes)
         : kind == POOLED  ? cudaMallocAsync(&memory, bytes, NULL)
         : kind == MANAGED ? cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal)
                           : cudaMallocHost(&memory, bytes));
    CUDA(cudaMemcpy(memory, source, bytes, cudaMemcpyDefault));
    free(source);
    return memory;
}

static void release(comm_t *comm, kind_t kind, void *memory)
{
    if (kind == PAGEABLE)
        free(memory);
    else
        CUDA(kind == PINNED ? cudaFreeHost(memory) : cudaFree(memory));
}

static void expect(comm_t *comm, const void *memory, const void *expected, size_t bytes)
{
    char *copy = copied_to_host(comm, memory, bytes);
    CHECK(memcmp(copy, expected, bytes) == 0, "of %zu bytes", bytes);
    free(copy);
}

/* Sends `count` blocks backwards from one kind of memory, into longer blocks of another, of which the last is cut. */
static void pass_blocks(comm_t *comm, kind_t from, kind_t to, size_t block, size_t count)
{
    size_t span = 2 * block * count + 64;
    char *source = filled(comm, from, span, (uint64_t)comm_rank(comm)), *target = filled(comm, to, span, 99);
    comm_request_t *receive =
        declared_recv(comm, comm_strided(target, block + 4, count, (ptrdiff_t)block + 8), previous_rank(comm), 0);
    OK(comm_request_allow_short(receive));
    OK(comm_start(receive));
    comm_buffer_t sent = comm_strided(source + 2 * block * (count - 1), block, count, -2 * (ptrdiff_t)block);
    finish_request(comm, started_send(comm, sent, next_rank(comm), 0));
    finish_request(comm, receive);
    unsigned char *theirs = seeded_bytes(comm, span, (uint64_t)previous_rank(comm));
    unsigned char *expected = seeded_bytes(comm, span, 99);
    for (size_t i = 0; i < block * count; i++)
        expected[i / (block + 4) * (block + 8) + i % (block + 4)] =
            theirs[2 * block * (count - 1 - i / block) + i % block];
    expect(comm, target, expected, span);
    free(theirs);
    free(expected);
    release(comm, from, source);
    release(comm, to, target);
}

CONFORMANCE(gpu_message, every_kind_of_memory_gives_the_same_bytes)
{
    for (kind_t kind = DEVICE; kind < KINDS; kind++) {
        pass_blocks(comm, kind, (kind_t)((kind + comm_rank(comm)) % KINDS), 48, 700);
        pass_blocks(comm, PAGEABLE, kind, 9, 5);
        pass_blocks(comm, kind, kind, 20000, 1);
    }
}

CONFORMANCE(gpu_message, an_ordinary_backend_gets_pinned_memory)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.shm = COMM_OFF, .gpu_aware = COMM_OFF));
    pass_blocks(family, DEVICE, DEVICE, 20000, 1);
    char *memory = filled(comm, DEVICE, 20000, 1);
    comm_request_t *send = declared_send(family, comm_contiguous(memory, 20000), next_rank(comm), 0);
    comm_route_t route;
    OK(comm_request_route(send, &route));
    CHECK(route.kind == COMM_ROUTE_STAGED && *route.reason, "%s", comm_route_name(route.kind));
    OK(comm_request_free(send));
    release(comm, DEVICE, memory);
    OK(comm_finalize(family));
}

/* Both fill a receive from a second buffer, and one takes CRCs. The host would fault doing so in device memory. */
CONFORMANCE(gpu_message, checking_and_shuffling_keep_the_host_off_device_memory)
{
    const comm_options_t modes[] = {COMM_OPTIONS(.verify = COMM_ON), COMM_OPTIONS(.shuffle = 1)};
    for (int i = 0; i < COUNT_OF(modes); i++) {
        comm_t *family = family_with(comm, 1, modes[i]);
        pass_blocks(family, DEVICE, DEVICE, 20000, 1);
        pass_blocks(family, DEVICE, PAGEABLE, 48, 7);
        OK(comm_finalize(family));
    }
}

/* With one GPU, the same calls must work. */
CONFORMANCE(gpu_message, no_kernel_touches_another_device, .ranks = 1)
{
    int count, current;
    CUDA(cudaGetDeviceCount(&count));
    CUDA(cudaGetDevice(&current));
    CUDA(cudaSetDevice((current + 1) % count));
    char *foreign = copied_to_device(comm, (char[64]){0}, 64), received[32];
    CUDA(cudaSetDevice(current));
    comm_request_t *send = declared_send(comm, comm_strided(foreign, 8, 4, 16), 0, 0);
    if (count > 1) {
        FAILS(comm_start(send), COMM_ERR_ARGUMENT, "is on device");
        OK(comm_request_free(send));
    } else {
        OK(comm_start(send));
        finish_request(comm, started_recv(comm, comm_contiguous(received, sizeof received), 0, 0));
        finish_request(comm, send);
    }
    CUDA(cudaFree(foreign));
}

enum { FACES = 4, FACE_BYTES = 96, FIELD_BYTES = 2 * FACE_BYTES, ALL_BYTES = FIELD_BYTES + FACES * FACE_BYTES };

/* A field of two by two sites, and then its four ghosts, in one allocation. */
static void exchange_within(stamper_t *plan, kind_t kind, uint64_t seed)
{
    comm_t *comm = plan->comm;
    static const int sites[FACES][2] = {{1, 3}, {0, 2}, {2, 3}, {0, 1}};
    char *memory = filled(comm, kind, ALL_BYTES, seed + (uint64_t)comm_rank(comm));
    for (int face = 0; face < FACES; face++)
        OK(comm_halo_set_ghost(plan->halo, 0, 1U << face, memory + FIELD_BYTES + face * FACE_BYTES));
    OK(comm_halo_start(plan->halo, memory));
    OK(comm_halo_wait(plan->halo));
    char expected[FACES * FACE_BYTES];
    for (int i = 0; i < 2 * FACES; i++) {
        unsigned char *theirs = seeded_bytes(comm, ALL_BYTES, seed + plan->args.owners[i / 2]);
        memcpy(expected + i * FACE_BYTES / 2, theirs + sites[i / 2][i % 2] * FACE_BYTES / 2, FACE_BYTES / 2);
        free(theirs);
    }
    expect(comm, memory + FIELD_BYTES, expected, sizeof expected);
    release(comm, kind, memory);
}

CONFORMANCE(gpu_halo, four_faces_in_one_allocation_of_every_kind)
{
    stamper_t plan;
    OK(stamper_try_open(&plan, comm,
                        COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_USER, .site_bytes = FACE_BYTES / 2)));
    for (kind_t kind = DEVICE; kind < KINDS; kind++)
        exchange_within(&plan, kind, 100 * (uint64_t)kind);
    stamper_close(&plan);
}

/* Both the user's memory and, every tenth time, the plan's are freed and come back at the same address. */
CONFORMANCE(gpu_halo, memory_that_is_allocated_again_gives_fresh_data)
{
    for (uint64_t tens = 0; tens < 10; tens++) {
        stamper_t plan;
        OK(stamper_try_open(&plan, comm,
                            COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_USER, .site_bytes = FACE_BYTES / 2)));
        for (uint64_t i = 0; i < 10; i++)
            exchange_within(&plan, DEVICE, 100 * (10 * tens + i));
        stamper_close(&plan);
    }
}

CONFORMANCE(gpu_redistribution, gathers_and_scatters_between_kinds_of_memory)
{
    enum { SITE = 24, WIDE = 3, HIGH = 5, ROW = WIDE * SITE, BLOCK = HIGH * ROW };
    int ranks = comm_size(comm);
    size_t whole_bytes = (size_t)ranks * BLOCK;
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {ranks, 1}), &grid));
    char *expected = conformance_allocate(comm, whole_bytes);
    for (int rank = 0; rank < ranks; rank++) {
        unsigned char *theirs = seeded_bytes(comm, BLOCK, (uint64_t)rank);
        for (int y = 0; y < HIGH; y++)
            memcpy(expected + (y * ranks + rank) * ROW, theirs + y * ROW, ROW);
        free(theirs);
    }
    for (int kinds = 1; kinds < 4; kinds++) {
        kind_t part_kind = kinds & 1 ? DEVICE : PAGEABLE, whole_kind = kinds & 2 ? DEVICE : PAGEABLE;
        char *part = filled(comm, part_kind, BLOCK, (uint64_t)comm_rank(comm));
        char *whole = filled(comm, whole_kind, whole_bytes, 7), *before = copied_to_host(comm, part, BLOCK);
        comm_request_t *forward, *back;
        OK(comm_declare_gather_field(grid, (int[]){WIDE * ranks, HIGH}, SITE, part, 0, whole, &forward, &back));
        OK(comm_start(forward));
        finish_request(comm, forward);
        if (comm_rank(comm) == 0)
            expect(comm, whole, expected, whole_bytes);
        CUDA(cudaMemcpy(part, (char[BLOCK]){0}, BLOCK, cudaMemcpyDefault));
        OK(comm_start(back));
        finish_request(comm, back);
        expect(comm, part, before, BLOCK);
        free(before);
        release(comm, part_kind, part);
        release(comm, whole_kind, whole);
    }
    free(expected);
    OK(comm_grid_free(grid));
}

CONFORMANCE(gpu_device, each_rank_has_one_and_knows_the_others)
{
    int count, current, sharers = 0;
    comm_cuda_device_t mine, other;
    CUDA(cudaGetDeviceCount(&count));
    CUDA(cudaGetDevice(&current));
    OK(comm_cuda_device(comm, comm_rank(comm), &mine));
    CHECK(mine.ordinal == current && current == comm_host_rank(comm) % count, "device %d", mine.ordinal);
    CHECK(strlen(mine.uuid) == 40 && strncmp(mine.uuid, "GPU-", 4) == 0, "%s", mine.uuid);
    for (int rank = 0; rank < comm_size(comm); rank++) {
        OK(comm_cuda_device(comm, rank, &other));
        bool same = strcmp(other.uuid, mine.uuid) == 0;
        sharers += same;
        CHECK(!same || other.peer_access == COMM_PEER_ACCESS_YES, "rank %d", rank);
    }
    CHECK(mine.sharers == sharers, "%d, not %d", mine.sharers, sharers);
    FAILS(comm_cuda_device(comm, comm_size(comm), &other), COMM_ERR_ARGUMENT, "no rank");
}

CONFORMANCE(gpu_device, switched_off_means_none)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.gpu = comm_rank(comm) == 0 ? COMM_OFF : COMM_ON));
    comm_cuda_device_t first;
    stamper_t plan;
    OK(comm_cuda_device(family, 0, &first));
    CHECK(first.ordinal == -1 && !*first.uuid, "device %d", first.ordinal);
    FAILS(stamper_try_open(&plan, family, COMM_HALO(.device = true)), COMM_ERR_UNSUPPORTED, "COMM_GPU is off");
    stamper_close(&plan);
    OK(comm_finalize(family));
}
