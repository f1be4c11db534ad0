#include "collective_trial.h"

#include "comm_backend.h"
#include "conformance.h"
#include "serial_reduce.h"

#include <stdlib.h>

enum { KINDS = COMM_SENDRECV, GUARD = 32 };

typedef struct {
    trial_spec_t spec;
    comm_t *comm;
    int rank, size;
    comm_collective_t what;
    size_t element;
    int shift;      /* of a send-receive */
    size_t *layout; /* counts and offsets, for sending and then receiving */
    size_t send_at, recv_at, memory_bytes;
    char *memory, *expected, *elements;
    comm_request_t *request;
} trial_t;

static void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    if (!memory)
        abort();
    return memory;
}

static uint64_t hash(uint64_t seed, uint64_t a, uint64_t b)
{
    seed += a;
    seed = next_random(&seed) + b;
    return next_random(&seed);
}

static bool is_any(comm_collective_kind_t kind, unsigned kinds)
{
    return kinds >> kind & 1;
}

enum {
    REDUCES = 1 << COMM_REDUCE | 1 << COMM_ALLREDUCE | 1 << COMM_REDUCE_SCATTER,
    FROM_ROOT = 1 << COMM_BROADCAST | 1 << COMM_SCATTER | 1 << COMM_SCATTERV,
    TO_ROOT = 1 << COMM_GATHER | 1 << COMM_GATHERV | 1 << COMM_REDUCE,
    ALL_TO_ALL = 1 << COMM_ALLTOALL | 1 << COMM_ALLTOALLV,
    SENDS_MANY = ALL_TO_ALL | 1 << COMM_SCATTER | 1 << COMM_SCATTERV | 1 << COMM_REDUCE_SCATTER,
    RECEIVES_MANY = ALL_TO_ALL | 1 << COMM_GATHER | 1 << COMM_GATHERV | 1 << COMM_ALLGATHER | 1 << COMM_ALLGATHERV,
    WITH_COUNTS = 1 << COMM_GATHERV | 1 << COMM_SCATTERV | 1 << COMM_ALLGATHERV | 1 << COMM_ALLTOALLV
};

static bool has_counts(const trial_t *trial)
{
    return is_any(trial->spec.kind, WITH_COUNTS) || (trial->spec.kind == COMM_REDUCE_SCATTER && trial->spec.seed & 1);
}

static bool flows(const trial_t *trial, int from, int to)
{
    comm_collective_kind_t kind = trial->spec.kind;
    if (kind == COMM_SENDRECV)
        return to == (from + trial->shift) % trial->size;
    return kind != COMM_BARRIER && (!is_any(kind, FROM_ROOT) || from == trial->what.root) &&
           (!is_any(kind, TO_ROOT) || to == trial->what.root);
}

/* Names the block that goes from one rank to another; ranks that get the same block get the same name. */
static uint64_t block_name(const trial_t *trial, int from, int to)
{
    return hash(trial->spec.seed, (uint64_t)from, is_any(trial->spec.kind, SENDS_MANY) ? (uint64_t)to : 0);
}

static size_t block_count(const trial_t *trial, int from, int to)
{
    size_t count = (trial->spec.bytes + trial->element - 1) / trial->element;
    if (!has_counts(trial) && trial->spec.kind != COMM_SENDRECV)
        return count;
    uint64_t name = block_name(trial, trial->spec.kind == COMM_REDUCE_SCATTER ? 0 : from, to);
    return name % 5 ? count - (name >> 8) % (count / 2 + 1) : 0;
}

static size_t *counts_of(const trial_t *trial, bool sending)
{
    return trial->layout + (sending ? 0 : 2 * (size_t)trial->size);
}

static size_t *offsets_of(const trial_t *trial, bool sending)
{
    return counts_of(trial, sending) + trial->size;
}

/* Blocks follow one another, or lie backwards with gaps. Returns the side's bytes. */
static size_t lay_out(trial_t *trial, bool sending, bool backwards)
{
    bool many = is_any(trial->spec.kind, sending ? SENDS_MANY : RECEIVES_MANY);
    size_t end = 0;
    for (int i = 0; i < trial->size; i++) {
        int peer = backwards ? trial->size - 1 - i : i;
        int from = sending ? trial->rank : peer;
        int to = sending ? peer : trial->rank;
        if (!flows(trial, from, to))
            continue;
        size_t count = counts_of(trial, sending)[peer] = block_count(trial, from, to);
        offsets_of(trial, sending)[peer] = many ? end + backwards : 0;
        end = offsets_of(trial, sending)[peer] + count;
    }
    if (many && has_counts(trial) && (sending || trial->spec.kind != COMM_REDUCE_SCATTER)) {
        *(sending ? &trial->what.send_counts : &trial->what.recv_counts) = counts_of(trial, sending);
        if (backwards)
            *(sending ? &trial->what.send_offsets : &trial->what.recv_offsets) = offsets_of(trial, sending);
    }
    return end * trial->element;
}

static void place_buffers(trial_t *trial)
{
    uint64_t own = hash(trial->spec.seed, (uint64_t)trial->rank, 77);
    size_t send_bytes = lay_out(trial, true, has_counts(trial) && own & 1);
    size_t recv_bytes = lay_out(trial, false, has_counts(trial) && own & 2);
    trial->send_at = trial->recv_at = GUARD;
    switch (trial->spec.kind == COMM_BROADCAST ? 0 : (own >> 8) % 6) {
    case 0:
        break;
    case 1:
    case 2: /* the own block stays where it is */
        trial->send_at += offsets_of(trial, false)[trial->rank] * trial->element;
        trial->recv_at += offsets_of(trial, true)[trial->rank] * trial->element;
        break;
    case 3:
        trial->recv_at += trial->element;
        break;
    default:
        trial->recv_at += (send_bytes / GUARD + 2) * GUARD;
    }
    size_t send_end = trial->send_at + send_bytes;
    size_t recv_end = trial->recv_at + recv_bytes;
    trial->memory_bytes = (send_end > recv_end ? send_end : recv_end) + GUARD;
    trial->memory = allocate(trial->memory_bytes, 1);
    trial->expected = allocate(trial->memory_bytes, 1);
    trial->what.send = send_bytes ? trial->memory + trial->send_at : NULL;
    trial->what.recv = recv_bytes ? trial->memory + trial->recv_at : NULL;
}

static void open_trial(trial_t *trial, comm_t *comm, trial_spec_t spec)
{
    *trial = (trial_t){.spec = spec, .comm = comm, .rank = comm_rank(comm), .size = comm_size(comm)};
    comm_collective_t *what = &trial->what;
    *what = COMM_COLLECTIVE(.kind = spec.kind, .type = spec.type, .op = spec.op);
    if (spec.op == COMM_USER_OP)
        what->user = (comm_user_op_t){serial_scramble, &trial->spec.user_element_bytes, spec.user_element_bytes};
    trial->element = serial_element_bytes(what);
    trial->shift = what->root = (int)(hash(spec.seed, 0, 78) % (uint64_t)trial->size);
    what->to = (trial->rank + trial->shift) % trial->size;
    what->from = (trial->rank + trial->size - trial->shift) % trial->size;
    what->count = is_any(spec.kind, FROM_ROOT) ? block_count(trial, what->root, trial->rank)
                                               : block_count(trial, trial->rank, what->root);
    what->recv_count = block_count(trial, what->from, trial->rank);
    trial->layout = allocate(4 * (size_t)trial->size, sizeof(size_t));
    trial->elements = allocate((size_t)trial->size, trial->element);
    place_buffers(trial);
}

static void close_trial(trial_t *trial)
{
    free(trial->layout);
    free(trial->elements);
    free(trial->memory);
    free(trial->expected);
}

static void write_block(const trial_t *trial, int round, int from, int to, char *block)
{
    uint64_t seed = hash(block_name(trial, from, to), (uint64_t)round, 0);
    size_t count = block_count(trial, from, to);
    if (is_any(trial->spec.kind, REDUCES)) {
        for (size_t i = 0; i < count; i++)
            serial_element(&trial->what, seed + i, block + i * trial->element);
    } else {
        serial_element(&COMM_COLLECTIVE(.op = COMM_USER_OP, .user.element_bytes = count * trial->element), seed, block);
    }
}

static void expect_reduction(const trial_t *trial, int round)
{
    size_t count = flows(trial, 0, trial->rank) ? block_count(trial, 0, trial->rank) : 0;
    uint64_t *seeds = allocate((size_t)trial->size, sizeof *seeds);
    for (int from = 0; from < trial->size; from++)
        seeds[from] = hash(block_name(trial, from, trial->rank), (uint64_t)round, 0);
    for (size_t i = 0; i < count; i++) {
        for (int from = 0; from < trial->size; from++)
            serial_element(&trial->what, seeds[from] + i, trial->elements + (size_t)from * trial->element);
        serial_reduce(&trial->what, trial->elements, trial->size);
        memcpy(trial->expected + trial->recv_at + i * trial->element, trial->elements, trial->element);
    }
    free(seeds);
}

static void fill(const trial_t *trial, int round)
{
    memset(trial->memory, 0xa5 + round, trial->memory_bytes);
    for (int to = 0; to < trial->size; to++) {
        if (!flows(trial, trial->rank, to))
            continue;
        write_block(trial, round, trial->rank, to,
                    trial->memory + trial->send_at + offsets_of(trial, true)[to] * trial->element);
        if (!is_any(trial->spec.kind, SENDS_MANY))
            break;
    }
    memcpy(trial->expected, trial->memory, trial->memory_bytes);
    if (is_any(trial->spec.kind, REDUCES))
        expect_reduction(trial, round);
    for (int from = 0; from < trial->size && !is_any(trial->spec.kind, REDUCES); from++)
        if (flows(trial, from, trial->rank))
            write_block(trial, round, from, trial->rank,
                        trial->expected + trial->recv_at + offsets_of(trial, false)[from] * trial->element);
}

static int check(const trial_t *trial)
{
    if (memcmp(trial->memory, trial->expected, trial->memory_bytes) == 0)
        return COMM_OK;
    size_t at = 0;
    while (trial->memory[at] == trial->expected[at])
        at++;
    const trial_spec_t *spec = &trial->spec;
    return comm_fail(COMM_ERR_CORRUPT,
                     "rank %d of %d, %s kind %d, type %d, op %d, %zu bytes, root %d, seed %llu: byte %zu is "
                     "wrong, with send at %zu and recv at %zu",
                     trial->rank, trial->size, trial->request ? "declared" : "blocking", (int)spec->kind,
                     (int)spec->type, (int)spec->op, spec->bytes, trial->what.root, (unsigned long long)spec->seed, at,
                     trial->send_at, trial->recv_at);
}

trial_spec_t random_trial(comm_collective_kind_t kind, size_t most_bytes, uint64_t *random)
{
    trial_spec_t spec = {.kind = kind, .seed = next_random(random)};
    do {
        spec.type = (comm_type_t)random_below(random, COMM_COMPLEX_DOUBLE + 1);
        spec.op = is_any(kind, REDUCES) ? (comm_op_t)random_below(random, COMM_USER_OP + 1) : COMM_SUM;
    } while (!serial_is_defined(spec.type, spec.op));
    /* Only these can tell one order of combining from another. */
    if (is_any(kind, REDUCES) && random_below(random, 2)) {
        spec.type = COMM_DOUBLE;
        spec.op = random_below(random, 2) ? COMM_SUM : COMM_USER_OP;
    }
    spec.bytes = most_bytes - next_random(random) % (most_bytes / 2 + 1);
    spec.user_element_bytes = sizeof(uint64_t) * (size_t)(1 + random_below(random, 3));
    return spec;
}

int try_blocking(comm_t *comm, trial_spec_t spec)
{
    trial_t trial;
    open_trial(&trial, comm, spec);
    fill(&trial, 0);
    int status = comm_collective(comm, &trial.what);
    if (status == COMM_OK)
        status = check(&trial);
    close_trial(&trial);
    return status;
}

static int fly(comm_t *comm, const trial_t *trials, int count, int round)
{
    int rank = comm_rank(comm);
    for (int i = 0; i < count; i++) {
        const trial_t *trial = &trials[(rank + (rank % 2 ? count - i : i)) % count];
        fill(trial, round);
        COMM_TRY(comm_start(trial->request));
    }
    uint64_t random = trials[0].spec.seed + (uint64_t)round;
    COMM_TRY(try_blocking(comm, random_trial(COMM_ALLREDUCE, 16, &random)));
    for (int i = 0; i < count; i++) {
        const trial_t *trial = &trials[(3 * rank + i) % count];
        COMM_TRY(comm_wait(trial->request));
        COMM_TRY(check(trial));
    }
    return COMM_OK;
}

int try_declared(comm_t *comm, const trial_spec_t *specs, int count)
{
    trial_t *trials = allocate((size_t)count, sizeof *trials);
    int status = COMM_OK;
    for (int i = 0; i < count && status == COMM_OK; i++) {
        open_trial(&trials[i], comm, specs[i]);
        status = comm_declare_collective(comm, &trials[i].what, &trials[i].request);
    }
    for (int round = 0; round < 2 && status == COMM_OK; round++)
        status = fly(comm, trials, count, round);
    /* After a failure some may be in flight, and keep their buffers. */
    for (int i = 0; i < count && status == COMM_OK; i++) {
        status = comm_request_free(trials[i].request);
        close_trial(&trials[i]);
    }
    free(trials);
    return status;
}

int try_every_kind(comm_t *comm, size_t most_bytes, uint64_t seed)
{
    trial_spec_t specs[KINDS];
    for (int i = 0; i < KINDS; i++) {
        specs[i] = random_trial((comm_collective_kind_t)(COMM_BARRIER + i), most_bytes, &seed);
        COMM_TRY(try_blocking(comm, specs[i]));
    }
    return try_declared(comm, specs, KINDS);
}
