/* Makes a recording's directory and files, and writes their lines. docs/profiling.md gives the format. */
#include "bootstrap/agree.h"
#include "trace/attach.h"
#include "trace/observer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADING "# latcomm recording 1"

enum { LONGEST_EVENT = 4 * COMM_MAX_NAME_BYTES + 8 * LC_NUMBER_BYTES, MOST_RECORDINGS = 1000000 };

static int make_directories(char *path)
{
    for (char *end = path + 1;; end++) {
        char next = *end;
        if (next && next != '/')
            continue;
        *end = '\0';
        int error = mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
        *end = next;
        if (!next || (error && error != EACCES && error != EROFS))
            return error;
    }
}

/* Creates the directory for the recording with this `number`, and stores its absolute path in observer->directory.
 * Number 1 uses the directory `given` itself, and later ones use its subdirectories run-2, run-3 and so on. Returns 0
 * or an errno value. */
static int enter_directory(lc_observer_t *observer, const char *given, uint32_t number)
{
    char path[PATH_MAX + 16] = "";
    lc_append(path, sizeof path, number > 1 ? "%s/run-%u" : "%s", given, number);
    int error = make_directories(path);
    return error ? error : realpath(path, observer->directory) ? 0 : errno;
}

static int open_file(const lc_observer_t *observer, lc_lines_t *lines, const char *name, size_t longest)
{
    char path[PATH_MAX + 32] = "";
    lc_append(path, sizeof path, "%s/%s", observer->directory, name);
    return lc_lines_open(lines, path, longest);
}

/* Writes trace.txt, the list of all ranks' action files. The paths are absolute, since SimGrid resolves relative ones
 * from the directory where it is started. Creating this file also claims the directory for this recording: of two jobs
 * that try at once, one gets EEXIST. */
static int write_list(const lc_observer_t *observer)
{
    char first[PATH_MAX + 32] = "";
    lc_append(first, sizeof first, "%s/rank-0.events", observer->directory);
    if (access(first, F_OK) == 0)
        return EEXIST;
    lc_lines_t list;
    if (open_file(observer, &list, "trace.txt", sizeof first) == 0)
        for (int rank = 0; rank < observer->root->size; rank++) {
            char name[32] = "";
            lc_append(name, sizeof name, "/rank-%d.txt", rank);
            lc_lines_put_text(&list, strpbrk(observer->directory, "\r\n") ? "." : observer->directory);
            lc_lines_put_text(&list, name);
            lc_lines_end_line(&list);
        }
    lc_lines_close(&list);
    return list.error;
}

static int claim_directory(lc_observer_t *observer, const char *given, uint32_t *number)
{
    int error = EEXIST;
    while (error == EEXIST && *number < MOST_RECORDINGS) {
        error = enter_directory(observer, given, ++*number);
        error = error ? error : write_list(observer);
    }
    if (!error && *number > 1)
        lc_log(observer->root, "%s holds a recording already; this one goes to %s", given, observer->directory);
    return error;
}

static int open_files(lc_observer_t *observer)
{
    const comm_t *root = observer->root;
    char actions[32] = "", events[32] = "";
    lc_append(actions, sizeof actions, "rank-%d.txt", root->rank);
    lc_append(events, sizeof events, "rank-%d.events", root->rank);
    lc_append(observer->prefix, sizeof observer->prefix, "%d ", root->rank);
    int error = open_file(observer, &observer->actions, actions, (2 * (size_t)root->size + 16) * LC_NUMBER_BYTES);
    error = error ? error : open_file(observer, &observer->events, events, LONGEST_EVENT);
    if (error)
        return error;
    observer->recording = true;
    lc_lines_put_text(&observer->actions, HEADING "\n");
    lc_lines_put_text(&observer->events, HEADING "\n");
    lc_lines_end_line(lc_record_action(observer, "init"));
    LC_RECORD(observer, "h", comm_host_name(root, root->rank), root->rank, root->size);
    return 0;
}

static void warn(const lc_observer_t *observer, const char *directory, int error)
{
    lc_log(observer->root, "the recording in %s ends here, and the job goes on: %s", directory, strerror(error));
}

int lc_recording_open(lc_observer_t *observer, const char *call, const char *directory)
{
    comm_t *root = observer->root;
    uint32_t number = 0;
    int error = root->rank == 0 ? claim_directory(observer, directory, &number) : 0;
    number = error ? 0 : number;
    COMM_TRY(lc_agree_among(root, call, NULL, root->size, root->rank, COMM_OK, &number));
    if (number && root->rank != 0)
        error = enter_directory(observer, directory, number);
    if (number && !error)
        error = open_files(observer);
    /* A directory that can't be used is an error, since that is better found before the job has run. But a full disk is
     * no reason to stop the job. */
    bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
    if (is_full)
        warn(observer, directory, error);
    return lc_agree(root, call,
                    !error || is_full
                        ? COMM_OK
                        : lc_fail(root, COMM_ERR_SETTING, call, "COMM_TRACE is \"%s\": can't record there: %s",
                                  directory, strerror(error)));
}

void lc_recording_stop(lc_observer_t *observer, int error)
{
    if (observer->recording && error)
        warn(observer, observer->directory, error);
    observer->recording = false;
}

static int first_error(const lc_observer_t *observer)
{
    return observer->actions.error ? observer->actions.error : observer->events.error;
}

void lc_recording_flush(lc_observer_t *observer)
{
    if (!observer->recording)
        return;
    observer->flushed = lc_observer_now(observer);
    lc_lines_flush(&observer->actions);
    lc_lines_flush(&observer->events);
    if (first_error(observer))
        lc_recording_stop(observer, first_error(observer));
}

void lc_observe_abort(lc_observer_t *observer)
{
    lc_recording_flush(observer);
}

void lc_recording_close(lc_observer_t *observer)
{
    lc_lines_close(&observer->actions);
    lc_lines_close(&observer->events);
    lc_recording_stop(observer, first_error(observer));
}

static lc_lines_t *begin_action(lc_observer_t *observer, const char *name)
{
    lc_lines_put_text(&observer->actions, observer->prefix);
    lc_lines_put_text(&observer->actions, name);
    return &observer->actions;
}

lc_lines_t *lc_record_action(lc_observer_t *observer, const char *name)
{
    if (observer->outside > observer->outside_recorded) {
        lc_lines_put_number(begin_action(observer, "compute"),
                            (int64_t)(observer->outside - observer->outside_recorded));
        lc_lines_end_line(&observer->actions);
        observer->outside_recorded = observer->outside;
    }
    return begin_action(observer, name);
}

static void finish_line(lc_lines_t *lines, const int64_t *values, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        lc_lines_put_number(lines, values[i]);
    if (name)
        lc_lines_put_name(lines, name);
    lc_lines_end_line(lines);
}

void lc_record_event(lc_observer_t *observer, const char *letter, const int64_t *values, int count, const char *name)
{
    if (!observer->recording)
        return;
    lc_lines_put_text(&observer->events, letter);
    finish_line(&observer->events, values, count, name);
}

static void record_arrow(lc_observer_t *observer, const char *letter, const lc_record_end_t *end, uint64_t time)
{
    observer->has_arrows = true;
    LC_RECORD(observer, letter, NULL, (int64_t)time, end->peer, end->tag, (int64_t)end->bytes);
}

void lc_record_post(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time)
{
    if (!observer->recording)
        return;
    finish_line(lc_record_action(observer, end->is_send ? "isend" : "irecv"),
                (const int64_t[]){end->peer, end->tag, (int64_t)end->bytes}, 3, NULL);
    if (end->is_send)
        record_arrow(observer, "s", end, time);
}

void lc_record_wait(lc_observer_t *observer, const lc_record_end_t *end)
{
    int rank = observer->root->rank;
    if (observer->recording)
        finish_line(lc_record_action(observer, "wait"),
                    (const int64_t[]){end->is_send ? rank : end->peer, end->is_send ? end->peer : rank, end->tag}, 3,
                    NULL);
}

void lc_record_arrival(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time)
{
    record_arrow(observer, "r", end, time);
}
