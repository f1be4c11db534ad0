/* latcomm timeline: converts a recording's events to Chrome trace JSON, one at a time, so that any length fits. */
#include "channels.h"
#include "comm.h"
#include "commands.h"
#include "output.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: latcomm timeline DIR --out FILE\n"
    "Writes the recording that COMM_TRACE=DIR made as Chrome trace JSON, which Perfetto opens.\n\n"
    "  --out FILE  where to write; - is standard output\n"
    "  --help      this text\n";

enum { MOST_VALUES = 4, MOST_RANKS = 1 << 20 };

#define LARGEST_VALUE ((int64_t)1 << 60)

typedef struct {
    char letter;
    int64_t values[MOST_VALUES];
    char *name;
} event_t;

typedef struct {
    const char *command, *directory;
    FILE *out;
    fault_t fault;
    int ranks; /* the number of ranks in the recording; 0 until a file's heading has given it */
    bool has_written;
} timeline_t;

typedef struct {
    timeline_t *timeline;
    text_file_t file;
    int rank;
    bool has_heading;
    int clocks;
    /* The first and the last comparison of this rank's clock with rank 0's. Each has this rank's time, and what must be
     * added to it to give rank 0's. */
    int64_t clock[2][2];
    int64_t latest;
    int open_regions;
    channels_t channels;
    json_t *names[COMM_MAX_COUNTERS];
} track_t;

/* Decodes, in place, the %XX escapes with which a recording writes names. */
static void unescape(char *name)
{
    char *to = name;
    for (; *name; name++) {
        bool is_escape = *name == '%' && name[1] && name[2];
        *to++ = is_escape ? (char)strtol((char[]){name[1], name[2], '\0'}, NULL, 16) : *name;
        name += is_escape ? 2 : 0;
    }
    *to = '\0';
}

static bool next_event(text_file_t *file, event_t *event)
{
    static const char letters[] = "hcnxsrbe", value_counts[] = {2, 2, 1, 4, 4, 4, 2, 1};
    char *line = text_next(file);
    if (!line)
        return false;
    if (!file->is_recording)
        return text_fail(file, "this is not a latcomm recording");
    const char *letter = strchr(letters, *line);
    if (!letter)
        return text_fail(file, "there is no record '%.40s'", line);
    *event = (event_t){.letter = *line++};
    for (int i = 0; i < value_counts[letter - letters]; i++) {
        const char *start = line;
        event->values[i] = strtoll(start, &line, 10);
        if (line == start || event->values[i] > LARGEST_VALUE || event->values[i] < -LARGEST_VALUE)
            return text_fail(file, "value %d of this record is missing or damaged", i + 1);
    }
    event->name = line + (*line == ' ');
    unescape(event->name);
    return true;
}

/* JSON is UTF-8, and a name may be in another encoding or cut within a character: such bytes become '?'. */
static json_t *name_as_json(char *name)
{
    for (char *at = name; *at;) {
        size_t length = 0;
        json_t *character = NULL;
        while (!character && length < 4 && at[length])
            character = json_stringn(at, ++length);
        if (character)
            at += length;
        else
            *at++ = '?';
        json_decref(character);
    }
    return json_string(name);
}

/* Converts a time to microseconds on rank 0's clock. The offset between the two clocks is taken to change linearly
 * between its first and its last measurement. */
static double aligned(track_t *track, int64_t time)
{
    const int64_t *first = track->clock[0], *last = track->clock[track->clocks > 1];
    double drift = last[0] > first[0] ? (double)(last[1] - first[1]) / (double)(last[0] - first[0]) : 0;
    track->latest = time > track->latest ? time : track->latest;
    return ((double)(time + first[1]) + drift * (double)(time - first[0])) / 1000;
}

/* Writes `event`, and frees it. */
static bool write_event(track_t *track, const char *phase, json_t *event)
{
    timeline_t *timeline = track->timeline;
    bool is_whole = json_object_set_new(event, "ph", json_string(phase)) == 0 &&
                    json_object_set_new(event, "pid", json_integer(1)) == 0 &&
                    json_object_set_new(event, "tid", json_integer(track->rank + 1)) == 0;
    fputs(timeline->has_written ? ",\n" : "\n", timeline->out);
    timeline->has_written = true;
    is_whole = is_whole && json_dumpf(event, timeline->out, JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0;
    json_decref(event);
    return is_whole || text_fail(&track->file, "the event could not be written: %s", strerror(errno));
}

static bool write_heading(track_t *track, event_t *event)
{
    if (event->values[0] != track->rank || event->values[1] < 1 || event->values[1] > MOST_RANKS ||
        (track->timeline->ranks && event->values[1] != track->timeline->ranks))
        return text_fail(&track->file, "this file is not of rank %d of the recording", track->rank);
    bool is_first = !track->timeline->ranks;
    track->timeline->ranks = (int)event->values[1];
    track->has_heading = true;
    json_t *host = name_as_json(event->name);
    json_t *name = json_sprintf("rank %d on %s", track->rank, host ? json_string_value(host) : "");
    json_decref(host);
    return write_event(track, "M", json_pack("{ss s{so}}", "name", "thread_name", "args", "name", name)) &&
           write_event(track, "M",
                       json_pack("{ss s{si}}", "name", "thread_sort_index", "args", "sort_index", track->rank)) &&
           (!is_first ||
            write_event(track, "M", json_pack("{ss s{ss}}", "name", "process_name", "args", "name", "latcomm")));
}

static json_t *name_of(track_t *track, int64_t index)
{
    json_t *name = index >= 0 && index < COMM_MAX_COUNTERS ? track->names[index] : NULL;
    if (!name)
        text_set_fault(&track->file, "name %lld was never defined", (long long)index);
    return name;
}

static bool write_call(track_t *track, const int64_t *values)
{
    static const char *const verbs[] = {"start ", "wait ", "test ", ""};
    const json_t *name = name_of(track, values[3]);
    double begin = aligned(track, values[0]), end = aligned(track, values[0] + values[1]);
    return name && write_event(track, "X",
                               json_pack("{ss+ ss sf sf}", "name", verbs[values[2] & 3], json_string_value(name), "cat",
                                         "call", "ts", begin, "dur", end - begin));
}

/* Writes one end of the arrow that shows a message. Both ends need the same id, so each rank derives it from the
 * source, the destination, the tag, and the number of earlier messages with those three. */
static bool write_arrow(track_t *track, bool is_send, const int64_t *values)
{
    int peer = (int)values[1], tag = (int)values[2];
    trace_channel_t *channel =
        channel_of(&track->channels, is_send ? track->rank : peer, is_send ? peer : track->rank, tag);
    if (!channel)
        return text_fail(&track->file, "out of memory");
    uint64_t id = mix_in(channel_hash(channel->source, channel->target, tag), channel->counts[is_send]++);
    return write_event(track, is_send ? "s" : "f",
                       json_pack("{ss ss sI sf ss* s{si sI}}", "name", "message", "cat", "message", "id",
                                 (json_int_t)(id >> 11), /* 53 bits, which JavaScript can hold */
                                 "ts", aligned(track, values[0]), "bp", is_send ? NULL : "e", "args",
                                 is_send ? "to" : "from", peer, "bytes", (json_int_t)values[3]));
}

static bool end_region(track_t *track, int64_t time)
{
    track->open_regions--;
    return write_event(track, "E", json_pack("{sf}", "ts", aligned(track, time)));
}

static bool convert(track_t *track, event_t *event)
{
    const int64_t *values = event->values;
    switch (event->letter) {
    case 'h':
        return write_heading(track, event);
    case 'n':
        if (values[0] < 0 || values[0] >= COMM_MAX_COUNTERS || track->names[values[0]])
            return text_fail(&track->file, "the number of this name is damaged");
        track->names[values[0]] = name_as_json(event->name);
        return true;
    case 'x':
        return write_call(track, values);
    case 's':
    case 'r':
        return write_arrow(track, event->letter == 's', values);
    case 'b':
        track->open_regions++;
        return name_of(track, values[1]) && write_event(track, "B",
                                                        json_pack("{sO ss sf}", "name", track->names[values[1]], "cat",
                                                                  "region", "ts", aligned(track, values[0])));
    case 'e':
        return end_region(track, values[0]);
    default:
        return true;
    }
}

static bool note_clock(track_t *track, event_t *event)
{
    if (event->letter == 'c')
        memcpy(track->clock[track->clocks++ > 0], event->values, sizeof *track->clock);
    return true;
}

static bool read_events(track_t *track, const char *path, bool (*take)(track_t *, event_t *))
{
    event_t event;
    text_open(&track->file, path, &track->timeline->fault);
    while (next_event(&track->file, &event) && take(track, &event))
        ;
    text_close(&track->file);
    return !track->file.failed;
}

static void events_path(const timeline_t *timeline, int rank, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/rank-%d.events", timeline->directory, rank);
}

static bool write_track(timeline_t *timeline, int rank)
{
    char path[PATH_MAX];
    events_path(timeline, rank, path);
    track_t track = {.timeline = timeline, .rank = rank};
    bool is_well = read_events(&track, path, note_clock) && read_events(&track, path, convert);
    if (is_well && !track.has_heading)
        fprintf(stderr, "%s: %s is empty, so rank %d has no track\n", timeline->command, path, rank);
    if (is_well && track.file.has_hole)
        fprintf(stderr, "%s: warning: %s:%" PRIu64 " has a NUL byte, so the track of rank %d ends there\n",
                timeline->command, path, track.file.number, rank);
    while (is_well && track.open_regions > 0)
        is_well = end_region(&track, track.latest);
    for (int i = 0; i < COMM_MAX_COUNTERS; i++)
        json_decref(track.names[i]);
    free(track.channels.slots);
    return is_well;
}

/* Returns whether the recording has this rank. Until a heading has given the number of ranks, it looks for the rank's
 * file: a full disk may have left the first ranks' files empty. */
static bool has_rank(const timeline_t *timeline, int rank)
{
    char path[PATH_MAX];
    events_path(timeline, rank, path);
    return timeline->ranks ? rank < timeline->ranks : rank == 0 || access(path, F_OK) == 0;
}

static bool write_tracks(timeline_t *timeline)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", timeline->out);
    for (int rank = 0; has_rank(timeline, rank); rank++)
        if (!write_track(timeline, rank))
            return false;
    fputs("\n]}\n", timeline->out);
    return timeline->ranks || fail(&timeline->fault, "%s: the recording is empty", timeline->directory);
}

/* Returns whether `path` is one of a recording's files. A rank's file is recognised by its heading. The list of those
 * files, trace.txt, has no heading, since SimGrid would take it for a path. It is recognised by naming rank-0.txt
 * first. */
static bool is_of_a_recording(const char *path)
{
    text_file_t file;
    fault_t unused;
    const char *line = text_open(&file, path, &unused) ? text_next(&file) : NULL;
    bool is_list = line && strcmp(basename(line), "rank-0.txt") == 0;
    text_close(&file);
    return file.is_recording || is_list;
}

static bool write_file(timeline_t *timeline, const char *path)
{
    if (is_of_a_recording(path))
        return fail(&timeline->fault, "%s is part of a recording, and is left as it is", path);
    if (misleading_extension(path, "json"))
        fprintf(stderr, "%s: warning: %s will be Chrome trace JSON, for Perfetto, not %s as its name suggests\n",
                timeline->command, path, misleading_extension(path, "json"));
    output_file_t file;
    timeline->out = output_open(&file, path, &timeline->fault);
    return timeline->out && output_close(&file, timeline->out, write_tracks(timeline), &timeline->fault);
}

int timeline_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"out", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *out = NULL;
    for (int letter; (letter = getopt_long(argc, argv, "ho:", options, NULL)) != -1; out = optarg) {
        if (letter == '?' || letter == 'h')
            return help_or_suggest(letter, argv[0], usage);
    }
    if (argc - optind != 1)
        return usage_error(argv[0], "expected one DIR, but found %d", argc - optind);
    if (!out)
        return usage_error(argv[0], "--out is required");
    timeline_t timeline = {.command = argv[0], .directory = argv[optind], .out = stdout};
    if (strcmp(out, "-") == 0 ? write_tracks(&timeline) : write_file(&timeline, out))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s: %s\n", argv[0], timeline.fault.text);
    return EXIT_FAILURE;
}
