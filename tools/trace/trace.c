#include "trace.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TAG_CLASSES = 4093 };

static bool add_path(trace_t *trace, char *path, fault_t *fault)
{
    size_t count = (size_t)trace->path_count;
    char **paths = path && !(count & (count - 1)) ? realloc(trace->paths, (2 * count + 1) * sizeof *paths) : NULL;
    trace->paths = paths ? paths : trace->paths;
    if (!path || (!paths && !(count & (count - 1)))) {
        free(path);
        return fail(fault, "out of memory");
    }
    trace->paths[trace->path_count++] = path;
    return true;
}

/* Returns the last `parts` components of a path. */
static const char *tail_of(const char *path, int parts)
{
    const char *start = path + strlen(path);
    while (start > path && (start[-1] != '/' || --parts))
        start--;
    return start;
}

/* Finds a file that a list names. A relative name is tried from the list's directory, and then from the current one.
 * The trace may have been moved or copied, so a recording's files are first sought beside their list, and as a last
 * resort a file is sought one directory below it, where SimGrid puts them. */
static char *resolve(const char *list, const char *name)
{
    int directory = (int)(tail_of(list, 1) - list);
    bool is_ours = *name == '/' && strncmp(tail_of(name, 1), "rank-", strlen("rank-")) == 0 &&
                   strcmp(tail_of(list, 1), "trace.txt") == 0;
    const char *tries[] = {is_ours ? tail_of(name, 1) : *name == '/' ? NULL : name, name, tail_of(name, 2)};
    for (int i = 0; i < 3; i++) {
        char *path = NULL;
        if (tries[i] && asprintf(&path, "%.*s%s", i == 1 ? 0 : directory, list, tries[i]) < 0)
            return NULL;
        if (path && access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static bool read_list(trace_t *trace, text_file_t *list, char *line)
{
    for (; line; line = text_next(list)) {
        for (char *end = line + strlen(line); end[-1] == ' ' || end[-1] == '\t';)
            *--end = '\0';
        if (trace->path_count == MOST_TRACE_RANKS)
            return text_fail(list, "the limit is %d ranks", MOST_TRACE_RANKS);
        char *path = resolve(list->path, line);
        if (!path)
            return text_fail(list, "'%.300s' is neither a file nor a rank and an action", line);
        if (!add_path(trace, path, list->fault))
            return false;
    }
    return !list->failed;
}

static bool find_files(trace_t *trace, const char *path, fault_t *fault)
{
    text_file_t file;
    char *line = text_open(&file, path, fault) ? text_next(&file) : NULL;
    bool found = !line                     ? !file.failed && fail(fault, "%s: the trace is empty", path)
                 : rank_of_line(line) >= 0 ? add_path(trace, strdup(path), fault)
                                           : read_list(trace, &file, line);
    text_close(&file);
    return found;
}

bool trace_open(trace_t *trace, const char *path, fault_t *fault)
{
    *trace = (trace_t){0};
    struct stat status;
    char list[PATH_MAX];
    bool is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    return find_files(trace, is_directory && snprintf(list, sizeof list, "%s/trace.txt", path) > 0 ? list : path,
                      fault);
}

void trace_close(trace_t *trace)
{
    for (int i = 0; i < trace->path_count; i++)
        free(trace->paths[i]);
    free(trace->paths);
    free(trace->channels.slots);
}

const char *trace_path(const trace_t *trace, int rank)
{
    return trace->paths[trace->path_count > 1 ? rank : 0];
}

bool posts(const action_t *action, int side)
{
    return action->peers[side] != COMM_NO_RANK && action->kind->deed != DO_WAIT && action->kind->deed != DO_TEST;
}

trace_channel_t *trace_channel(channels_t *channels, const action_t *action, int side)
{
    return channel_of(channels, side == SENDING ? action->rank : action->peers[RECEIVING],
                      side == SENDING ? action->peers[SENDING] : action->rank, action->tag % TAG_CLASSES);
}

typedef struct {
    uint64_t collectives, digest;
    bool has_posted, has_finalized;
} tally_t;

typedef struct {
    trace_t *trace;
    fault_t *fault;
    tally_t *tallies;
    bool is_recording;
} checker_t;

static bool count_ranks(trace_t *trace, fault_t *fault)
{
    trace->facts.ranks = trace->path_count;
    if (trace->path_count > 1)
        return true;
    text_file_t file;
    text_open(&file, trace->paths[0], fault);
    for (const char *line; (line = text_next(&file));)
        if (rank_of_line(line) >= trace->facts.ranks)
            trace->facts.ranks = rank_of_line(line) + 1;
    text_close(&file);
    return !file.failed;
}

/* Returns a hash of the parts of a collective that must be equal on all ranks. */
static uint64_t signature(const action_t *action, int ranks)
{
    comm_collective_kind_t kind = action->kind->collective;
    uint64_t hash = mix_in((uint64_t)(action->kind - action_kinds), (uint64_t)action->root);
    const size_t *blocks = action->blocks[kind == COMM_REDUCE_SCATTER ? SENDING : RECEIVING];
    if (kind == COMM_GATHERV || kind == COMM_SCATTERV || kind == COMM_ALLTOALLV)
        return hash;
    for (int rank = 0; blocks && rank < ranks; rank++)
        hash = mix_in(hash, blocks[rank]);
    return blocks ? hash : mix_in(hash, action->block);
}

static bool tally_action(checker_t *checker, text_file_t *file, const action_t *action)
{
    trace_t *trace = checker->trace;
    tally_t *tally = &checker->tallies[action->rank];
    deed_t deed = action->kind->deed;
    if (deed == DO_WAIT || deed == DO_TEST) {
        if (action->peers[RECEIVING] != action->rank && action->peers[SENDING] != action->rank)
            return text_fail(file, "rank %d is neither the source nor the destination of its %s", action->rank,
                             action->kind->name);
        return tally->has_posted || text_fail(file, "no isend or irecv comes before this %s", action->kind->name);
    }
    tally->has_posted |= deed == DO_ISEND || deed == DO_IRECV;
    tally->has_finalized |= deed == DO_FINALIZE;
    if (deed != DO_SLEEP)
        trace->facts.most_flops = fmax(trace->facts.most_flops, action->amount);
    if (deed == DO_COLLECTIVE) {
        tally->collectives++;
        tally->digest = mix_in(tally->digest, signature(action, trace->facts.ranks));
    }
    for (int side = RECEIVING; side <= SENDING; side++) {
        if (!posts(action, side))
            continue;
        trace_channel_t *channel = trace_channel(&trace->channels, action, side);
        if (!channel)
            return text_fail(file, "out of memory");
        channel->counts[side]++;
        channel->lines[side] = file->number;
        channel->tags[side] += mix_in(0, (uint64_t)action->tag);
        if (side == SENDING && action->bytes[side] > trace->facts.largest_send)
            trace->facts.largest_send = action->bytes[side];
    }
    return true;
}

static bool check_file(checker_t *checker, int index)
{
    const trace_t *trace = checker->trace;
    action_reader_t reader;
    action_t action;
    actions_open(&reader, trace->paths[index], trace->facts.ranks, checker->fault);
    while (actions_next(&reader, -1, &action))
        if (trace->path_count > 1 && action.rank != index)
            text_set_fault(&reader.file, "the line is of rank %d, but the list has this file for rank %d", action.rank,
                           index);
        else
            tally_action(checker, &reader.file, &action);
    checker->is_recording |= reader.file.is_recording;
    actions_close(&reader);
    return !reader.file.failed;
}

static bool next_collective(action_reader_t *reader, int rank, action_t *action)
{
    while (actions_next(reader, rank, action))
        if (action->kind->deed == DO_COLLECTIVE)
            return true;
    return false;
}

/* Reads the collectives of rank 0 and of another side by side, up to the first that differ. */
static bool compare_collectives(const checker_t *checker, int other)
{
    const trace_t *trace = checker->trace;
    int ranks[2] = {0, other};
    action_reader_t readers[2];
    action_t actions[2];
    bool has[2] = {true, true};
    for (int i = 0; i < 2; i++)
        actions_open(&readers[i], trace_path(trace, ranks[i]), trace->facts.ranks, checker->fault);
    while (has[0] && has[1] && !readers[1].file.failed) {
        for (int i = 0; i < 2; i++)
            has[i] = next_collective(&readers[i], ranks[i], &actions[i]);
        if (has[0] != has[1] && !trace->facts.is_cut_short)
            text_set_fault(&readers[has[1]].file, "rank %d takes no part in this %s", ranks[has[0]],
                           actions[has[1]].kind->name);
        if (has[0] && has[1] &&
            signature(&actions[0], trace->facts.ranks) != signature(&actions[1], trace->facts.ranks))
            text_set_fault(&readers[1].file,
                           "this %s (%zu bytes, root %d) doesn't match the %s (%zu bytes, root %d) of rank 0 at "
                           "%.600s:%" PRIu64,
                           actions[1].kind->name, actions[1].block, actions[1].root, actions[0].kind->name,
                           actions[0].block, actions[0].root, readers[0].file.path, readers[0].file.number);
    }
    for (int i = 0; i < 2; i++)
        actions_close(&readers[i]);
    return !readers[0].file.failed && !readers[1].file.failed;
}

static bool check_channels(const trace_t *trace, fault_t *fault)
{
    for (size_t i = 0; i < trace->channels.capacity; i++) {
        const trace_channel_t *channel = &trace->channels.slots[i];
        int side = channel->counts[SENDING] > channel->counts[RECEIVING] ? SENDING : RECEIVING;
        if (channel->counts[SENDING] != channel->counts[RECEIVING])
            return fail(fault,
                        "%s:%" PRIu64 ": this %s has no match: under its tag, rank %d sends %" PRIu64
                        " messages to rank %d, which receives %" PRIu64,
                        trace_path(trace, side == SENDING ? channel->source : channel->target), channel->lines[side],
                        side == SENDING ? "send" : "receive", channel->source, channel->counts[SENDING],
                        channel->target, channel->counts[RECEIVING]);
        if (channel->tags[SENDING] != channel->tags[RECEIVING])
            return fail(fault,
                        "%s:%" PRIu64 ": this receive, or an earlier one from rank %d, has no match under its tag",
                        trace_path(trace, channel->target), channel->lines[RECEIVING], channel->source);
    }
    return true;
}

static bool check_ranks(checker_t *checker)
{
    trace_facts_t *facts = &checker->trace->facts;
    for (int i = 0; i < checker->trace->path_count; i++)
        if (!check_file(checker, i))
            return false;
    facts->collectives = UINT64_MAX;
    for (int rank = 0; rank < facts->ranks; rank++) {
        const tally_t *tally = &checker->tallies[rank];
        facts->is_cut_short |= checker->is_recording && !tally->has_finalized;
        facts->collectives = tally->collectives < facts->collectives ? tally->collectives : facts->collectives;
    }
    for (int rank = 1; rank < facts->ranks; rank++)
        if (checker->tallies[rank].digest != checker->tallies[0].digest && !compare_collectives(checker, rank))
            return false;
    return facts->is_cut_short || check_channels(checker->trace, checker->fault);
}

bool trace_check(trace_t *trace, fault_t *fault)
{
    if (!count_ranks(trace, fault))
        return false;
    checker_t checker = {trace, fault, calloc((size_t)trace->facts.ranks, sizeof(tally_t)), false};
    bool is_sound = checker.tallies ? check_ranks(&checker) : fail(fault, "out of memory");
    free(checker.tallies);
    return is_sound;
}
