/* latcomm replay: runs a time-independent trace, and reports the time by action. */
#include "arguments.h"
#include "comm_backend.h"
#include "commands.h"
#include "pending.h"
#include "trace.h"

#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "Usage: latcomm replay FILE [OPTION...]\n"
    "Runs the communication of a trace in SimGrid's time-independent format, and reports the time by action.\n"
    "FILE lists one file for each rank, or holds all ranks' actions, or is a directory from COMM_TRACE.\n"
    "The single backend starts the trace's ranks; on the others, launch as many.\n\n"
    "  --flops F  flops a second in compute actions (default 1e9, at which a recording takes its own time)\n"
    "  --csv      comma-separated values\n"
    "  --help     this text\n";

enum { TOTAL = ACTION_KINDS, ROWS };

/* One rank's part of the replay. */
typedef struct {
    const trace_t *trace;
    trace_facts_t facts;
    /* For a recording that was cut short: how many sends and receives are left between each two ranks under each
     * tag. */
    channels_t channels;
    action_reader_t reader;
    fault_t fault;
    pending_t pending;
    double flops;
    uint64_t collectives;
    buffers_t buffers;
    uint64_t counts[ROWS];
    double seconds[ROWS];
} player_t;

typedef struct {
    const char *command, *path;
    double flops;
    bool csv;
    bool is_checked; /* the trace was read before the ranks started, to know how many threads to start */
    trace_t trace;
    /* The state of each rank in this process. It is freed only after comm_run returns, since after a failure the
     * library may use a rank's buffers until then. */
    player_t *players[COMM_MAX_THREAD_RANKS];
} replay_t;

/* Lets `seconds` pass, in place of the traced program's computing. A sleep ends late, so the last two milliseconds are
 * spent polling the clock. */
static void pass_time(double seconds)
{
    const double awake = 2e-3, end = seconds_now() + seconds;
    for (double left; (left = end - seconds_now()) > 0;) {
        double nap = left - awake < 0.5 ? left - awake : 0.5;
        if (nap > 0)
            nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
        else if (left > 5e-6)
            sched_yield();
    }
}

/* Returns the size of the buffer that this rank sends from, or receives into, in a collective. */
static size_t collective_bytes(const action_t *action, int side, int ranks)
{
    comm_collective_kind_t kind = action->kind->collective;
    bool is_for_root = side == SENDING ? kind == COMM_SCATTER || kind == COMM_SCATTERV
                                       : kind == COMM_GATHER || kind == COMM_GATHERV || kind == COMM_REDUCE;
    if ((is_for_root && action->rank != action->root) || (kind == COMM_BROADCAST && side == SENDING))
        return 0;
    if (kind == COMM_REDUCE_SCATTER && side == RECEIVING)
        return action->blocks[SENDING][action->rank];
    size_t sum = 0;
    for (int rank = 0; action->blocks[side] && rank < ranks; rank++)
        sum += action->blocks[side][rank];
    bool has_block_per_rank =
        kind == COMM_ALLTOALL || (is_for_root && kind != COMM_REDUCE) || (kind == COMM_ALLGATHER && side == RECEIVING);
    return action->blocks[side] ? sum : action->block * (has_block_per_rank ? (size_t)ranks : 1);
}

/* Replays a scan, which latcomm doesn't have, by sending the messages of the usual algorithm: recursive doubling. */
static int play_scan(comm_t *comm, const void *send, void *recv, size_t bytes)
{
    int rank = comm_rank(comm), ranks = comm_size(comm);
    for (int distance = 1; distance < ranks; distance *= 2)
        COMM_TRY(comm_sendrecv(comm, send, bytes, rank + distance < ranks ? rank + distance : COMM_NO_RANK, recv, bytes,
                               rank >= distance ? rank - distance : COMM_NO_RANK));
    return COMM_OK;
}

static int play_collective(player_t *player, const action_t *action)
{
    comm_collective_kind_t kind = action->kind->collective;
    comm_t *comm = player->pending.comm;
    void *send = player->buffers.collective[SENDING].data, *recv = player->buffers.collective[RECEIVING].data;
    /* A recording that was cut short may end with collectives that some rank never reached. They are skipped. */
    if (player->collectives++ >= player->facts.collectives)
        return COMM_OK;
    bool sums_doubles = (kind == COMM_REDUCE || kind == COMM_ALLREDUCE) && action->block % sizeof(double) == 0;
    size_t count = kind == COMM_REDUCE_SCATTER ? action->blocks[SENDING][action->rank] : action->block;
    if (kind == COMM_SENDRECV)
        COMM_TRY(play_scan(comm, send, recv, count));
    else
        COMM_TRY(comm_collective(comm, &COMM_COLLECTIVE(.kind = kind, .send = send, .recv = recv,
                                                        .count = sums_doubles ? count / sizeof(double) : count,
                                                        .type = sums_doubles ? COMM_DOUBLE : COMM_BYTE,
                                                        .root = action->root, .send_counts = action->blocks[SENDING],
                                                        .recv_counts = action->blocks[RECEIVING])));
    if (action->amount > 0)
        pass_time(action->amount / player->flops);
    return COMM_OK;
}

/* Returns whether the trace has the matching receive for this send, or the matching send for this receive, and counts
 * that match as used. It can be missing only in a recording that was cut short. */
static bool has_other_end(player_t *player, const action_t *action, int side)
{
    bool may_lack = player->facts.is_cut_short && !player->pending.is_dry_run;
    trace_channel_t *channel = may_lack ? trace_channel(&player->channels, action, side) : NULL;
    if (channel && !channel->counts[!side])
        return false;
    if (channel)
        channel->counts[!side]--;
    return true;
}

static int play_message(player_t *player, const action_t *action)
{
    bool blocks = action->kind->deed != DO_ISEND && action->kind->deed != DO_IRECV;
    for (int side = SENDING; side >= RECEIVING; side--)
        if (posts(action, side) && has_other_end(player, action, side))
            COMM_TRY(pending_post(&player->pending, action, side, blocks, player->reader.file.number));
    return COMM_OK;
}

static int play(player_t *player, const action_t *action)
{
    switch (action->kind->deed) {
    case DO_NOTHING:
    case DO_INIT:
        return COMM_OK;
    case DO_FINALIZE:
        return pending_drain(&player->pending);
    case DO_COMPUTE:
    case DO_SLEEP:
        pass_time(action->amount / (action->kind->deed == DO_SLEEP ? 1 : player->flops));
        return COMM_OK;
    case DO_TEST:
        return pending_test(&player->pending, action);
    case DO_WAIT:
        return pending_wait(&player->pending, action);
    case DO_WAITALL:
        return pending_wait_all(&player->pending);
    case DO_COLLECTIVE:
        return play_collective(player, action);
    default:
        return play_message(player, action);
    }
}

/* Goes through this rank's actions without sending anything, to learn which buffers they need. */
static int dry_run(player_t *player, comm_t *comm)
{
    action_t action;
    pending_open(&player->pending, comm, &player->buffers, player->facts.largest_send, true);
    while (actions_next(&player->reader, comm_rank(comm), &action)) {
        deed_t deed = action.kind->deed;
        for (int side = RECEIVING; deed == DO_COLLECTIVE && side <= SENDING; side++)
            buffers_expect_collective(&player->buffers, side, collective_bytes(&action, side, comm_size(comm)));
        if (deed != DO_COLLECTIVE && deed != DO_COMPUTE && deed != DO_SLEEP)
            COMM_TRY(play(player, &action));
    }
    if (player->reader.file.failed)
        return comm_fail(COMM_ERR_ARGUMENT, "%s", player->fault.text);
    COMM_TRY(pending_drain(&player->pending));
    pending_close(&player->pending);
    pending_open(&player->pending, comm, &player->buffers, player->facts.largest_send, false);
    return COMM_OK;
}

static int play_all(player_t *player, comm_t *comm)
{
    COMM_TRY(comm_barrier(comm));
    action_t action;
    int status = COMM_OK;
    double began = seconds_now();
    while (status == COMM_OK && actions_next(&player->reader, comm_rank(comm), &action)) {
        double before = seconds_now();
        status = play(player, &action);
        player->seconds[action.kind - action_kinds] += seconds_now() - before;
        player->counts[action.kind - action_kinds]++;
        player->counts[TOTAL]++;
    }
    if (player->reader.file.failed)
        return comm_fail(COMM_ERR_ARGUMENT, "%s", player->fault.text);
    status = status == COMM_OK ? pending_drain(&player->pending) : status;
    player->seconds[TOTAL] = seconds_now() - began;
    uint64_t line = player->pending.failed_line ? player->pending.failed_line : player->reader.file.number;
    return status == COMM_OK ? COMM_OK
                             : comm_fail(status, "%s:%" PRIu64 ": %s", player->reader.file.path, line, comm_error());
}

static int report(const replay_t *replay, player_t *player, comm_t *comm)
{
    double least[ROWS], most[ROWS];
    memcpy(least, player->seconds, sizeof least);
    memcpy(most, player->seconds, sizeof most);
    COMM_TRY(comm_reduce(comm, least, ROWS, COMM_DOUBLE, COMM_MIN, 0));
    COMM_TRY(comm_reduce(comm, most, ROWS, COMM_DOUBLE, COMM_MAX, 0));
    COMM_TRY(comm_reduce(comm, player->seconds, ROWS, COMM_DOUBLE, COMM_SUM, 0));
    COMM_TRY(comm_reduce(comm, player->counts, ROWS, COMM_UINT64, COMM_SUM, 0));
    if (comm_rank(comm) != 0)
        return COMM_OK;
    printf(replay->csv ? "%s,%s,%s,%s,%s\n" : "%-14s %12s %14s %14s %14s\n", "action", "count", "min_s", "mean_s",
           "max_s");
    for (int row = 0; row < ROWS; row++)
        if (player->counts[row] || row == TOTAL)
            printf(replay->csv ? "%s,%" PRIu64 ",%.9f,%.9f,%.9f\n" : "%-14s %12" PRIu64 " %14.6f %14.6f %14.6f\n",
                   row == TOTAL ? "total" : action_kinds[row].name, player->counts[row], least[row],
                   player->seconds[row] / comm_size(comm), most[row]);
    if (!replay->csv)
        printf("\nRanks: %d, on the %s backend, at %g flops a second. Counts are of all ranks, and seconds of one.\n"
               "The total includes the reading of the trace.\n",
               comm_size(comm), comm_backend_name(comm), replay->flops);
    if (player->facts.is_cut_short)
        fprintf(stderr,
                "%s: the recording was cut short; messages and collectives that lack their other end were skipped\n",
                replay->command);
    return COMM_OK;
}

/* Finds the trace's files. Rank 0 also checks the whole trace, and that it has as many ranks as the job. The caller
 * broadcasts what rank 0 found. */
static bool examine(replay_t *replay, comm_t *comm, fault_t *fault)
{
    if (!replay->is_checked && !trace_open(&replay->trace, replay->path, fault))
        return false;
    if (comm_rank(comm) != 0)
        return true;
    if (!replay->is_checked && !trace_check(&replay->trace, fault))
        return false;
    return replay->trace.facts.ranks == comm_size(comm) ||
           fail(fault, "%s has %d ranks, but %d were launched", replay->path, replay->trace.facts.ranks,
                comm_size(comm));
}

/* Adds up the buffers of the ranks on this rank's host. */
static int host_bytes(const player_t *player, comm_t *comm, double *bytes)
{
    int host = comm_host_of(comm, comm_rank(comm));
    double *hosts = allocate((size_t)comm_host_count(comm) * sizeof *hosts);
    if (!hosts)
        return COMM_ERR_MEMORY;
    hosts[host] = buffers_total_bytes(&player->buffers);
    int status = comm_allreduce(comm, hosts, (size_t)comm_host_count(comm), COMM_DOUBLE, COMM_SUM);
    *bytes = hosts[host];
    free(hosts);
    return status;
}

/* Refuses a replay whose buffers, of `needed` bytes on this host, exceed the host's memory, or in which one action
 * would take too long. The system may grant more memory than it has, and then kill the replay, or another program, when
 * it is used. */
static bool is_feasible(const replay_t *replay, player_t *player, double needed)
{
    const trace_facts_t *facts = &player->facts;
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (needed > memory)
        return fail(&player->fault, "%s: its buffers need %.3g bytes for the ranks of this host, which has %.3g",
                    replay->path, needed, memory);
    return facts->most_flops / replay->flops <= LONGEST_ACTION ||
           fail(&player->fault, "%s: an action of %g flops would take over %g seconds at --flops %g", replay->path,
                facts->most_flops, LONGEST_ACTION, replay->flops);
}

/* Collective. If any rank has a fault, the lowest of them prints its own, and all fail. */
static int agree(const replay_t *replay, comm_t *comm, bool is_well, const char *fault)
{
    int32_t first = is_well ? INT32_MAX : comm_rank(comm);
    COMM_TRY(comm_allreduce(comm, &first, 1, COMM_INT32, COMM_MIN));
    if (first == comm_rank(comm))
        fprintf(stderr, "%s: %s\n", replay->command, fault);
    return first == INT32_MAX && is_well ? COMM_OK : EXIT_FAILURE;
}

static int share_channels(player_t *player, comm_t *comm)
{
    channels_t *channels = &player->channels;
    if (comm_rank(comm) == 0)
        *channels = player->trace->channels;
    COMM_TRY(comm_broadcast(comm, channels, sizeof *channels, 0));
    size_t bytes = channels->capacity * sizeof(trace_channel_t);
    channels->slots = allocate(bytes);
    if (!channels->slots)
        return COMM_ERR_MEMORY;
    if (comm_rank(comm) == 0 && bytes)
        memcpy(channels->slots, player->trace->channels.slots, bytes);
    return comm_broadcast(comm, channels->slots, bytes, 0);
}

/* Collective. Opens this rank's file, or goes back to its start. */
static int open_actions(const replay_t *replay, player_t *player, comm_t *comm)
{
    actions_close(&player->reader);
    bool is_open =
        actions_open(&player->reader, trace_path(player->trace, comm_rank(comm)), comm_size(comm), &player->fault);
    return agree(replay, comm, is_open, player->fault.text);
}

static int replay_rank(comm_t *comm, void *arg)
{
    replay_t *replay = arg;
    player_t *player = replay->players[replay->is_checked ? comm_rank(comm) : 0] = allocate(sizeof *player);
    if (!player)
        return COMM_ERR_MEMORY;
    COMM_TRY(agree(replay, comm, examine(replay, comm, &player->fault), player->fault.text));
    player->trace = &replay->trace;
    player->facts = replay->trace.facts;
    player->flops = replay->flops;
    COMM_TRY(comm_broadcast(comm, &player->facts, sizeof player->facts, 0));
    if (player->facts.is_cut_short)
        COMM_TRY(share_channels(player, comm));

    double needed = 0;
    COMM_TRY(open_actions(replay, player, comm));
    COMM_TRY(dry_run(player, comm));
    COMM_TRY(host_bytes(player, comm, &needed));
    COMM_TRY(agree(replay, comm, is_feasible(replay, player, needed), player->fault.text));
    COMM_TRY(buffers_allocate(&player->buffers));

    COMM_TRY(open_actions(replay, player, comm));
    COMM_TRY(play_all(player, comm));
    return report(replay, player, comm);
}

static void free_player(player_t *player)
{
    if (!player)
        return;
    pending_close(&player->pending);
    actions_close(&player->reader);
    free(player->channels.slots);
    buffers_free(&player->buffers);
    free(player);
}

static bool prepare_threads(replay_t *replay, fault_t *fault)
{
    struct rlimit files; /* each rank keeps its file open */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return trace_open(&replay->trace, replay->path, fault) && trace_check(&replay->trace, fault) &&
           (replay->trace.facts.ranks <= COMM_MAX_THREAD_RANKS ||
            fail(fault, "%s has %d ranks, and the limit for threads is %d", replay->path, replay->trace.facts.ranks,
                 COMM_MAX_THREAD_RANKS));
}

static int run_replay(replay_t *replay, int argc, char **argv)
{
    fault_t fault;
    int code = EXIT_FAILURE;
    replay->is_checked = strcmp(LATCOMM_BACKEND, "single") == 0;
    if (replay->is_checked && !prepare_threads(replay, &fault))
        fprintf(stderr, "%s: %s\n", replay->command, fault.text);
    else
        code = comm_run(&argc, &argv, &COMM_OPTIONS(.ranks = replay->trace.facts.ranks), replay_rank, replay);
    for (int rank = 0; rank < COMM_MAX_THREAD_RANKS; rank++)
        free_player(replay->players[rank]);
    trace_close(&replay->trace);
    return code;
}

int replay_command(int argc, char **argv)
{
    static const struct option options[] = {{"flops", required_argument, NULL, 'f'},
                                            {"csv", no_argument, NULL, 'c'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    replay_t replay = {.command = argv[0], .flops = 1e9};
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        argument_error_t error;
        if (letter == '?' || letter == 'h')
            return help_or_suggest(letter, argv[0], usage);
        replay.csv |= letter == 'c';
        if (letter == 'f' && !parse_double("--flops", optarg, &replay.flops, &error))
            return usage_error(argv[0], "%s", error.text);
    }
    if (replay.flops < 1)
        return usage_error(argv[0], "--flops is %g; expected at least 1", replay.flops);
    if (argc - optind != 1)
        return usage_error(argv[0], "expected one FILE, but found %d", argc - optind);
    replay.path = argv[optind];
    return run_replay(&replay, argc, argv);
}
