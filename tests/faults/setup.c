/* setup threads|processes|lasting: fails each allocation or system call of each kind of set-up in turn, on one rank.
 *
 * After one failure all ranks succeed or all get an error, and can then go on. If the failures last, that rank may be
 * unable to tell the others, so it leaves, and they must notice. Nothing may hang or leak. */
#include "backends.h"
#include "footprint.h"
#include "injection.h"
#include "stamps.h"

#include <stdio.h>
#include <sys/mman.h>

enum { RANKS = 3, NOT_RUN = 1 };

typedef struct {
    const char *name;
    int (*run)(comm_t *comm); /* makes something, calls `made`, and uses it; NULL for the opening */
} subject_t;

/* Shared among processes too. */
typedef struct {
    const subject_t *subject;
    comm_options_t options;
    unsigned kinds;
    int victim, nth;
    bool lasting;
    const char *failed;
    int statuses[RANKS];
} trial_t;

static trial_t *trial;
static _Thread_local bool is_retry;

static void arm(int rank)
{
    if (rank == trial->victim && !is_retry)
        inject_failure(trial->kinds, trial->nth, trial->lasting);
}

static int made(int rank, int status)
{
    const char *failed = stop_injecting();
    if (failed)
        trial->failed = failed;
    if (!is_retry)
        trial->statuses[rank] = status;
    return status;
}

#define MAKE(call) COMM_TRY((arm(comm_rank(comm)), made(comm_rank(comm), call)))

static int use(comm_t *comm)
{
    return comm ? exchange_by_sum(&(ring_t){.comm = comm}, 5) : COMM_OK;
}

static int try_split(comm_t *comm)
{
    comm_t *part;
    MAKE(comm_split(comm, comm_rank(comm) / 2, 0, &part));
    COMM_TRY(use(part));
    return comm_free(part);
}

static int try_team(comm_t *comm)
{
    comm_t *team;
    MAKE(comm_team(comm, (int[]){2, 0, 1}, RANKS, &team));
    COMM_TRY(use(team));
    return comm_free(team);
}

static int try_clone(comm_t *comm)
{
    comm_t *clone;
    MAKE(comm_clone(comm, NULL, &clone));
    int status = use(clone);
    OK(comm_finalize(clone));
    return status;
}

static int try_grid(comm_t *comm)
{
    comm_grid_t *grid;
    MAKE(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .order = COMM_BY_HOST), &grid));
    return comm_grid_free(grid);
}

static int try_sub_grid(comm_t *comm)
{
    comm_grid_t *grid, *sub_grid;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    MAKE(comm_grid_split(grid, (int[]){1}, &sub_grid, NULL));
    return use(comm_grid_comm(sub_grid));
}

static int try_plan(comm_t *comm)
{
    uint64_t field[8];
    comm_field_t layout = COMM_FIELD(.site_bytes = sizeof field, .type = COMM_DOUBLE);
    ring_t ring = {.comm = comm, .words = COUNT_OF(field), .field = field};
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &ring.grid));
    MAKE(comm_halo_create(ring.grid, &COMM_HALO(.local = {1}, .fields = &layout, .reversible = true), &ring.halo));
    return exchange_by_plan(&ring, 1);
}

static int try_tuned_plan(comm_t *comm)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    MAKE(comm_halo_create(
        grid, &COMM_HALO(.local = {1}, .site_bytes = 1 << 17, .ghosts = COMM_GHOSTS_IN_PLACE, .tune = true), &halo));
    return use(comm);
}

static int run_once(comm_request_t *request)
{
    COMM_TRY(comm_start(request));
    return comm_wait(request);
}

static int try_redistribution(comm_t *comm)
{
    static _Thread_local int mine, whole[RANKS];
    comm_grid_t *grid;
    comm_request_t *forward, *back;
    mine = comm_rank(comm) + 1;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    MAKE(comm_declare_gather_field(grid, (int[]){RANKS}, sizeof mine, &mine, 0, whole, &forward, &back));
    COMM_TRY(run_once(forward));
    CHECK(comm_rank(comm) || whole[RANKS - 1] == RANKS, "the gather brought %d", whole[RANKS - 1]);
    return COMM_OK;
}

static int try_shift(comm_t *comm)
{
    static _Thread_local int from, to;
    comm_grid_t *grid;
    comm_request_t *forward, *back;
    from = comm_rank(comm);
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {RANKS}), &grid));
    MAKE(comm_declare_shift(grid, &COMM_SHIFT(.displacement = {1}, .site_bytes = sizeof to), &from, &to, &forward,
                            &back));
    COMM_TRY(run_once(forward));
    CHECK(to == (from + 1) % RANKS, "the shift brought %d", to);
    return COMM_OK;
}

static int try_site_gather(comm_t *comm)
{
    static const int sites[] = {RANKS - 1, 0, RANKS - 1, RANKS + 1};
    static _Thread_local double from, to[COUNT_OF(sites)];
    comm_grid_t *grid;
    comm_request_t *forward, *back;
    from = comm_rank(comm) + 1;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {RANKS}), &grid));
    MAKE(comm_declare_gather_sites(grid,
                                   &COMM_GATHER_SITES(.sites = sites, .count = COUNT_OF(sites),
                                                      .site_bytes = sizeof from, .type = COMM_DOUBLE,
                                                      .boundary[0].phase = {-1}),
                                   &from, to, &forward, &back));
    COMM_TRY(run_once(forward));
    CHECK(to[2] == RANKS && to[3] == -2, "the gather brought %g and %g", to[2], to[3]);
    return COMM_OK;
}

static int try_collective(comm_t *comm)
{
    static const size_t counts[RANKS] = {1, 1, 1};
    static _Thread_local int sent[RANKS], received[RANKS];
    comm_request_t *request;
    sent[0] = sent[1] = sent[2] = comm_rank(comm) + 1;
    MAKE(comm_declare_collective(comm,
                                 &COMM_COLLECTIVE(.kind = COMM_ALLTOALLV, .send = sent, .recv = received,
                                                  .type = COMM_INT32, .send_counts = counts, .recv_counts = counts),
                                 &request));
    COMM_TRY(run_once(request));
    CHECK(received[RANKS - 1] == RANKS, "the collective brought %d", received[RANKS - 1]);
    return COMM_OK;
}

static const subject_t subjects[] = {{"init", NULL},
                                     {"split", try_split},
                                     {"team", try_team},
                                     {"clone", try_clone},
                                     {"grid", try_grid},
                                     {"sub-grid", try_sub_grid},
                                     {"plan", try_plan},
                                     {"tuned plan", try_tuned_plan},
                                     {"redistribution", try_redistribution},
                                     {"shift", try_shift},
                                     {"site gather", try_site_gather},
                                     {"declared collective", try_collective}};

static int run_rank(comm_t *comm, void *arg)
{
    (void)arg;
    is_retry = false;
    int status = trial->subject->run ? trial->subject->run(comm) : (made(comm_rank(comm), COMM_OK), use(comm));
    CHECK(status != COMM_ERR_TIMEOUT && status != COMM_ERR_DEADLOCK, "%s, call %d: %s", trial->subject->name,
          trial->nth, comm_error());
    if (trial->lasting || status == COMM_OK)
        return 0;
    CHECK(trial->subject->run && (status == COMM_ERR_SYSTEM || strstr(comm_error(), "memory")), "%s, call %d: %s",
          trial->subject->name, trial->nth, comm_error());
    is_retry = true;
    OK(trial->subject->run(comm));
    is_retry = false;
    return 0;
}

static void ignore_line(const char *line, void *arg)
{
    const comm_t *comm = arg;
    CHECK(!strstr(line, "timed out") && !strstr(line, "deadlock"), "%s, call %d: %s", trial->subject->name, trial->nth,
          line);
}

/* Rank 0 is armed before comm_run, so that the job's own set-up fails too. */
static int open_armed(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    if (how->rank && !trial->subject->run)
        arm(how->rank);
    return comm_backend_single()->open(how, channel, limits);
}

static void run_threads(void)
{
    if (!trial->subject->run)
        arm(0);
    int code = comm_run(NULL, NULL, &trial->options, run_rank, NULL);
    const char *failed = stop_injecting();
    if (failed || code)
        trial->failed = failed ? failed : "a call";
}

static int run_process(int rank, void *arg)
{
    (void)arg;
    comm_t *comm = NULL;
    footprint_t before = footprint_now();
    if (!trial->subject->run)
        arm(rank);
    int status = comm_init(NULL, NULL, &trial->options, &comm);
    CHECK(status == COMM_OK || status == COMM_ERR_SYSTEM, "call %d: %s", trial->nth, comm_error());
    if (status == COMM_OK)
        run_rank(comm, NULL);
    else
        made(rank, status);
    comm_finalize(comm);
    comm = NULL;
    footprint_t left = footprint_since(before);
    CHECK(!live_allocations() && !left.descriptors && !left.mappings, "%s, call %d leaks", trial->subject->name,
          trial->nth);
    return 0;
}

/* Returns how many calls it failed. */
static int sweep(bool processes)
{
    const comm_t *comm = NULL;
    for (trial->nth = 1;; trial->nth++) {
        trial->failed = NULL;
        for (int rank = 0; rank < RANKS; rank++)
            trial->statuses[rank] = NOT_RUN;
        if (processes)
            CHECK(run_processes(RANKS, run_process, NULL) == 0, "%s, call %d crashed", trial->subject->name,
                  trial->nth);
        else
            run_threads();
        CHECK(!live_allocations(), "%s leaks when call %d, %s, fails", trial->subject->name, trial->nth, trial->failed);
        for (int rank = 0; rank < RANKS && !trial->lasting; rank++)
            CHECK(trial->statuses[rank] == (trial->failed ? trial->statuses[trial->victim] : COMM_OK),
                  "%s: when call %d, %s, fails on rank %d, that gets status %d and rank %d gets %d",
                  trial->subject->name, trial->nth, trial->failed, trial->victim, trial->statuses[trial->victim], rank,
                  trial->statuses[rank]);
        if (!trial->failed)
            return trial->nth - 1;
    }
}

int main(int argc, char **argv)
{
    const comm_t *comm = NULL;
    trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(argc == 2 && trial != MAP_FAILED, "name threads, processes or lasting");
    bool processes = strcmp(argv[1], "processes") == 0;
    trial->lasting = strcmp(argv[1], "lasting") == 0;
    trial->kinds = processes ? SYSTEM_CALLS : SYSTEM_CALLS | ALLOCATIONS;
    comm_backend_t tagged = *comm_backend_single();
    tagged.open = open_armed;
    comm_backend_t enveloped = tagged;
    enveloped.cancel = NULL;
    comm_t *warm_up = NULL;
    CHECK(comm_init(NULL, NULL, NULL, &warm_up) == COMM_OK && comm_finalize(warm_up) == COMM_OK, "%s", comm_error());
    forget_allocations();
    int total = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (trial->subject = subjects; trial->subject < subjects + COUNT_OF(subjects); trial->subject++) {
        int calls = 0;
        for (int variant = 0; variant < (processes ? 2 : 3); variant++) {
            trial->victim = variant % 2;
            trial->options = COMM_OPTIONS(.backend = variant == 2 ? &enveloped : &tagged, .ranks = RANKS, .timeout = 30,
                                          .ranks_per_host = variant ? 2 : 0, .log = ignore_line);
            if (processes)
                trial->options.backend = socket_backend();
            calls += sweep(processes);
        }
        printf("%s: failed %d calls in turn\n", trial->subject->name, calls);
        CHECK(calls || processes, "nothing was failed");
        total += calls;
    }
    CHECK(total > 50, "only %d calls were failed", total);
    return 0;
}
