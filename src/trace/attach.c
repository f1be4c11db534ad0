#include "trace/attach.h"

#include "bootstrap/agree.h"
#include "trace/ranges.h"
#include "trace/table.h"

#include <stdlib.h>

enum { ROUNDS_BETWEEN_CLOCKS = 32 };

/* Flushes the recording from time to time, as a task of the progress loop. So if a job hangs in a wait and is killed,
 * everything that led up to the hang is already on disk. */
static void flush_while_waiting(lc_task_t *task)
{
    lc_observer_t *observer = LC_CONTAINER(task, lc_observer_t, flusher);
    if (++observer->rounds % ROUNDS_BETWEEN_CLOCKS == 0)
        lc_recording_flush_if_due(observer, lc_observer_now(observer));
}

/* Sets observer->name, which heads the family's table of statistics. Each family prints its own table, so the name says
 * which call made the family. Clones are numbered. The parts of a split number their clones independently, so the name
 * of such a clone also gives its first rank. */
static void name_communicator(lc_observer_t *observer, const char *call, const comm_t *parent)
{
    lc_observer_t *elder = parent ? parent->observer : NULL;
    if (!elder)
        lc_append(observer->name, sizeof observer->name, "the communicator from %s", call);
    else if (parent == elder->root)
        lc_append(observer->name, sizeof observer->name, "clone %d of %s", ++elder->clones, elder->name);
    else
        lc_append(observer->name, sizeof observer->name, "clone %d, led by rank %d, of %s", ++elder->clones,
                  lc_global_rank(parent, 0), elder->name);
}

int lc_observer_attach(comm_t *root, const char *call, const comm_t *parent)
{
    const lc_settings_t *settings = lc_settings(root);
    bool is_shared = settings->stats || *settings->trace;
    if (!is_shared && !lc_profiler_is_attached())
        return COMM_OK;
    lc_observer_t *observer = root->observer = calloc(1, sizeof *observer);
    if (observer) {
        observer->hooks = (lc_observer_hooks_t){.enter = lc_observe_enter,
                                                .leave = lc_observe_leave,
                                                .idle = lc_observe_idle_hook,
                                                .message = lc_observe_message,
                                                .step = lc_observe_step,
                                                .lane = lc_observe_lane,
                                                .lane_done = lc_observe_lane_done,
                                                .collective_begin = lc_observe_collective_begin,
                                                .collective_end = lc_observe_collective_end};
        observer->root = root;
        observer->origin = lc_now();
        name_communicator(observer, call, parent);
        observer->flusher.advance = flush_while_waiting;
        lc_list_init(&observer->flusher.link);
    }
    if (is_shared)
        COMM_TRY(lc_agree(root, call, observer ? COMM_OK : lc_out_of_memory(root, call)));
    if (!observer || !*settings->trace)
        return COMM_OK;
    COMM_TRY(lc_recording_open(observer, call, settings->trace));
    COMM_TRY(lc_align_clocks(observer, call));
    lc_task_add(root, &observer->flusher);
    lc_recording_flush(observer);
    observer->left = observer->reset_at = lc_observer_now(observer);
    return COMM_OK;
}

void lc_observer_stop(comm_t *root, bool finished)
{
    lc_observer_t *observer = root->observer;
    if (!observer)
        return;
    while (observer->region_depth)
        comm_region_end(root);
    lc_task_remove(&observer->flusher);
    lc_call_begins(observer, LC_BLOCK);
    if (observer->recording && finished)
        lc_lines_end_line(lc_record_action(observer, "finalize"));
    lc_recording_flush(observer);
}

void lc_observer_conclude(comm_t *root, const char *call)
{
    const lc_settings_t *settings = lc_settings(root);
    if (root->observer && ((settings->stats && lc_table_report(root->observer, call) != COMM_OK) ||
                           (*settings->trace && lc_align_clocks(root->observer, call) != COMM_OK)))
        lc_log(root, "statistics and recording could not be concluded: %s", comm_error());
}

void lc_observer_detach(comm_t *root)
{
    lc_observer_t *observer = root->observer;
    if (!observer)
        return;
    lc_task_remove(&observer->flusher);
    lc_recording_close(observer);
    for (int i = 0; i < observer->counter_count; i++)
        if (observer->counters[i] != &observer->others)
            free(observer->counters[i]);
    for (lc_post_block_t *block = observer->post_blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(observer);
    root->observer = NULL;
}
