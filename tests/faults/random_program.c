/* A seeded program of declares, starts, waits, frees, splits, collectives, plans and floods.
 *
 * Every rank draws the same steps and keeps the same model, and acts on its own part. A step waits only for what
 * earlier steps started, so the program is correct. The model says that receive k of a stream gets its send k. */
#include "footprint.h"
#include "stamps.h"

#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

enum { MOST_RANKS = 8, SLOTS = 3, STREAMS = 8, ENDS = 32, BATCH = 64, FLOOD_TAG = 7, MOST_THREADS = 4 };

/* Messages with one communicator, sender, receiver and tag. */
typedef struct {
    int ranks[2]; /* the receiver and the sender, in the first communicator */
    int tag;
    size_t words;
    uint64_t starts[2];
} stream_t;

typedef struct {
    comm_t *comm;
    int colors[MOST_RANKS];
    stream_t streams[STREAMS];
} slot_t;

/* A declared send or receive. */
typedef struct {
    slot_t *slot; /* NULL if there is none */
    stream_t *stream;
    bool is_send;
    size_t step;     /* from word to word */
    uint64_t number; /* in its stream, while started; else 0 */
    comm_request_t *request;
    uint64_t *words;
} end_t;

typedef struct {
    uint64_t seed, messages_wanted;
    int flood_batches, threads;
} settings_t;

typedef struct {
    comm_t *comm;
    settings_t settings;
    uint64_t state, messages, steps;
    slot_t slots[SLOTS];
    end_t ends[ENDS];
    ring_t ring;
    comm_request_t *sum; /* a declared one, under way while other steps run */
    uint64_t term, total;
} program_t;

static int draw(program_t *program, int limit)
{
    return random_below(&program->state, limit);
}

static uint64_t word_of(const end_t *end, size_t index)
{
    uint64_t stream = (uint64_t)(end->stream - end->slot->streams);
    return (end->number << 36) + (stream << 28) + index;
}

static void declare_end(program_t *program, end_t *end, slot_t *slot, stream_t *stream, bool is_send)
{
    comm_t *comm = program->comm;
    *end = (end_t){slot, stream, is_send, .step = 1 + (size_t)draw(program, 2)};
    if (stream->ranks[is_send] != comm_rank(comm))
        return;
    end->words = conformance_allocate(comm, stream->words * end->step * sizeof(uint64_t));
    comm_buffer_t buffer =
        comm_strided(end->words, sizeof(uint64_t), stream->words, (ptrdiff_t)(end->step * sizeof(uint64_t)));
    end->request = (is_send ? declared_send : declared_recv)(
        slot->comm, buffer, comm_translate(comm, stream->ranks[!is_send], slot->comm), stream->tag);
}

static void start_end(program_t *program, end_t *end)
{
    comm_t *comm = program->comm;
    end->number = ++end->stream->starts[end->is_send];
    program->messages += end->is_send;
    if (!end->request)
        return;
    for (size_t i = 0; end->is_send && i < end->stream->words; i++)
        end->words[i * end->step] = word_of(end, i);
    OK(comm_start(end->request));
}

static void free_end(program_t *program, end_t *end);

static void wait_for_end(program_t *program, end_t *end)
{
    comm_t *comm = program->comm;
    while (end->stream->starts[!end->is_send] < end->number) {
        end_t other;
        declare_end(program, &other, end->slot, end->stream, !end->is_send);
        start_end(program, &other);
        free_end(program, &other);
    }
    bool done = false;
    for (int tests = draw(program, 3); end->request && tests; tests--)
        OK(comm_test(end->request, &done));
    if (end->request)
        OK(comm_wait(end->request));
    for (size_t i = 0; end->request && end->number && i < end->stream->words; i++)
        CHECK(end->words[i * end->step] == word_of(end, i) && (end->step == 1 || !end->words[2 * i + 1]),
              "seed %" PRIu64 ", step %" PRIu64 ": word %zu is %" PRIx64 ", not %" PRIx64, program->settings.seed,
              program->steps, i, end->words[i * end->step], word_of(end, i));
    end->number = 0;
}

static void free_end(program_t *program, end_t *end)
{
    comm_t *comm = program->comm;
    if (end->number && end->request)
        FAILS(comm_request_free(end->request), COMM_ERR_STATE, "started");
    wait_for_end(program, end);
    OK(comm_request_free(end->request));
    free(end->words);
    *end = (end_t){0};
}

static void step_on_a_message(program_t *program)
{
    end_t *end = &program->ends[draw(program, ENDS)];
    slot_t *slot = &program->slots[draw(program, SLOTS)];
    stream_t *stream = &slot->streams[draw(program, STREAMS)];
    if (!end->slot)
        declare_end(program, end, slot, stream, draw(program, 2));
    else if (draw(program, 8) == 0)
        free_end(program, end);
    else if (end->number)
        wait_for_end(program, end);
    else
        start_end(program, end);
}

static void close_slot(program_t *program, slot_t *slot)
{
    comm_t *comm = program->comm;
    for (end_t *end = program->ends; end < program->ends + ENDS; end++)
        if (end->slot == slot)
            free_end(program, end);
    OK(comm_free(slot->comm));
}

static void open_slot(program_t *program, slot_t *slot)
{
    /* Either side of each limit: a cell, a short receive, an envelope, a block and, rarely, the ring. */
    static const size_t sizes[] = {0, 1, 4, 5, 96, 509, 510, 512, 513, 8192, 8193};
    static const int tags[STREAMS] = {0, 1, 2, 3, 4095, 4096, 1 << 20, 1 << 30};
    comm_t *comm = program->comm;
    int colors = 1 + draw(program, 2), order = draw(program, 2) ? 1 : -1;
    for (int rank = 0; rank < comm_size(comm); rank++)
        slot->colors[rank] = draw(program, colors);
    OK(comm_split(comm, slot->colors[comm_rank(comm)], order * comm_rank(comm), &slot->comm));
    for (int i = 0; i < STREAMS; i++) {
        stream_t *stream = &slot->streams[i];
        *stream = (stream_t){.tag = tags[i], .words = sizes[draw(program, COUNT_OF(sizes))]};
        if (draw(program, 400) == 0)
            stream->words = COMM_SHM_MESSAGE_LIMIT / sizeof(uint64_t) + 1;
        do
            for (int side = 0; side < 2; side++)
                stream->ranks[side] = draw(program, comm_size(comm));
        while (slot->colors[stream->ranks[0]] != slot->colors[stream->ranks[1]]);
    }
}

static void run_collective(program_t *program, const slot_t *slot)
{
    comm_t *comm = slot->comm;
    uint64_t all[MOST_RANKS], mine = program->steps + (uint64_t)comm_rank(comm);
    int kind = draw(program, 4), root = draw(program, MOST_RANKS) % comm_size(comm), last = comm_size(comm) - 1;
    if (kind == 0) {
        OK(comm_barrier(comm));
    } else if (kind == 1) {
        OK(comm_broadcast(comm, &mine, sizeof mine, root));
        CHECK(mine == program->steps + (uint64_t)root, "step %" PRIu64 ": a wrong broadcast", program->steps);
    } else if (kind == 2) {
        OK(comm_allgather(comm, &mine, all, sizeof mine));
        CHECK(all[last] == program->steps + (uint64_t)last, "step %" PRIu64 ": a wrong gather", program->steps);
    } else {
        OK(exchange_by_sum(&(ring_t){.comm = comm}, program->steps));
    }
}

static void renew_sum(program_t *program)
{
    comm_t *comm = program->comm;
    OK(comm_wait(program->sum));
    CHECK(program->total == program->term * (uint64_t)comm_size(comm), "step %" PRIu64 ": a wrong declared sum",
          program->steps);
    program->term = program->steps;
    OK(comm_start(program->sum));
}

/* One way only, to a receiver that starts late and pauses. */
static void flood(program_t *program)
{
    comm_t *comm = program->comm;
    int from = draw(program, comm_size(comm)), to = (from + 1 + draw(program, comm_size(comm) - 1)) % comm_size(comm);
    int batches = 1 + draw(program, program->settings.flood_batches), tag = FLOOD_TAG << 27 * draw(program, 2);
    uint64_t values[BATCH], first = program->messages;
    program->messages += (uint64_t)batches * BATCH;
    bool sends = comm_rank(comm) == from;
    if (!sends && comm_rank(comm) != to)
        return;
    comm_request_t *requests[BATCH], *group;
    for (int i = 0; i < BATCH; i++)
        requests[i] = (sends ? declared_send : declared_recv)(comm, VALUE(values[i]), sends ? to : from, tag);
    OK(comm_declare_group(comm, requests, BATCH, &group));
    for (int batch = 0; batch < batches; batch++, first += BATCH) {
        if (!sends && batch % 256 == 0)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        for (int i = 0; i < BATCH; i++)
            values[i] = sends ? first + (uint64_t)i : 0;
        OK(comm_start(group));
        OK(comm_wait(group));
        for (int i = 0; i < BATCH; i++)
            CHECK(values[i] == first + (uint64_t)i, "step %" PRIu64 ": a flood is out of order", program->steps);
    }
    OK(comm_request_free(group));
    for (int i = 0; i < BATCH; i++)
        OK(comm_request_free(requests[i]));
}

static void take_step(program_t *program)
{
    comm_t *comm = program->comm;
    slot_t *slot = &program->slots[draw(program, SLOTS)];
    int kind = draw(program, 1000);
    program->steps++;
    if (kind < 2) {
        flood(program);
    } else if (kind < 7) {
        close_slot(program, slot);
        open_slot(program, slot);
    } else if (kind < 20) {
        renew_sum(program);
    } else if (kind < 35) {
        OK(exchange_by_plan(&program->ring, program->steps));
    } else if (kind < 70) {
        run_collective(program, slot);
    } else {
        step_on_a_message(program);
    }
}

static void *run_program(void *arg)
{
    program_t *program = arg;
    comm_t *comm = program->comm;
    program->state = program->settings.seed;
    program->ring = ring_create(comm, 512);
    OK(comm_declare_collective(comm,
                               &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = &program->term, .recv = &program->total,
                                                .count = 1, .type = COMM_UINT64, .op = COMM_SUM),
                               &program->sum));
    for (int i = 0; i < SLOTS; i++)
        open_slot(program, &program->slots[i]);
    while (program->messages < program->settings.messages_wanted)
        take_step(program);
    for (int i = 0; i < SLOTS; i++)
        close_slot(program, &program->slots[i]);
    finish_request(comm, program->sum);
    ring_free(&program->ring);
    return NULL;
}

/* Each further thread runs a program of its own on a clone. */
static int run_rank(comm_t *comm, void *arg)
{
    const settings_t *settings = arg;
    CHECK(comm_size(comm) >= 2 && comm_size(comm) <= MOST_RANKS, "it needs 2 to %d ranks", MOST_RANKS);
    program_t *programs = conformance_allocate(comm, MOST_THREADS * sizeof *programs);
    pthread_t threads[MOST_THREADS];
    programs[0] = (program_t){.comm = comm, .settings = *settings};
    for (int i = 1; i < settings->threads; i++) {
        programs[i].settings = *settings;
        programs[i].settings.seed += (uint64_t)i;
        OK(comm_clone(comm, NULL, &programs[i].comm));
        CHECK(pthread_create(&threads[i], NULL, run_program, &programs[i]) == 0, "no thread");
    }
    run_program(&programs[0]);
    for (int i = 1; i < settings->threads; i++) {
        pthread_join(threads[i], NULL);
        OK(comm_finalize(programs[i].comm));
    }
    OK(comm_barrier(comm));
    if (comm_rank(comm) == 0) {
        footprint_t held = footprint_now();
        printf("seed %" PRIu64 ": %" PRIu64 " steps, %" PRIu64 " messages; then %ld KiB of heap, %ld KiB shared\n",
               settings->seed, programs[0].steps, programs[0].messages, held.heap_bytes / KIB, held.shared_bytes / KIB);
        CHECK(held.heap_bytes + held.shared_bytes < 64L * MIB * comm_size(comm), "memory has grown");
    }
    free(programs);
    return comm_barrier(comm);
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {{"seed", required_argument, NULL, 's'},
                                          {"messages", required_argument, NULL, 'm'},
                                          {"flood-batches", required_argument, NULL, 'f'},
                                          {"threads", required_argument, NULL, 't'},
                                          {0}};
    settings_t settings = {.seed = 1, .messages_wanted = 100000, .flood_batches = 100, .threads = 1};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        double value = flag == '?' ? 0 : strtod(optarg, NULL);
        if (!(value >= 1 && value <= (flag == 't' ? MOST_THREADS : flag == 'f' ? 1e6 : 1e15))) {
            fputs("usage: random_program [--seed N] [--messages N] [--flood-batches N] [--threads 1..4]\n", stderr);
            return 2;
        }
        settings.seed = flag == 's' ? (uint64_t)value : settings.seed;
        settings.messages_wanted = flag == 'm' ? (uint64_t)value : settings.messages_wanted;
        settings.flood_batches = flag == 'f' ? (int)value : settings.flood_batches;
        settings.threads = flag == 't' ? (int)value : settings.threads;
    }
    return comm_run(&argc, &argv, &COMM_OPTIONS(.multithreaded = settings.threads > 1), run_rank, &settings);
}
