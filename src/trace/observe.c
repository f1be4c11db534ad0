/* Times the calls on requests and plans, and follows their messages from each start to the end of its wait. */
#include "base/hash.h"
#include "path/paths.h"
#include "trace/observer.h"
#include "trace/ranges.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_DERIVED_TAG = 1 << 30 };

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

int lc_derived_tag(const comm_t *comm, uint64_t path, uint64_t pairing)
{
    uint64_t hash = lc_hash_value(lc_hash_value(lc_hash_value(0, comm->context), path), pairing);
    return FIRST_DERIVED_TAG + (int)(hash % (FIRST_DERIVED_TAG / 2));
}

void lc_call_begins(lc_observer_t *observer, lc_verb_t verb)
{
    observer->entered = later(lc_observer_now(observer), observer->left);
    observer->latest = observer->charged = observer->entered;
    observer->outside += observer->entered - observer->left;
    observer->verb = verb;
    observer->has_arrows = false;
}

/* The timeline puts the end of a message's arrow one nanosecond after the latest reading of the clock, and that time
 * must lie within the call that sent or received the message. So readings are kept at least two nanoseconds apart, and
 * lc_call_ends ends a call two nanoseconds after its last reading. */
uint64_t lc_call_time(lc_observer_t *observer)
{
    return observer->latest = later(lc_observer_now(observer), observer->latest + 2);
}

void lc_call_ends(lc_observer_t *observer, lc_counter_t *counter, bool is_shown)
{
    observer->left = observer->latest + 2;
    uint64_t spent = observer->left - observer->entered;
    bool is_start = observer->verb == LC_START;
    counter->totals[is_start ? LC_STARTING : LC_WAITING] += spent;
    *(is_start ? &observer->starting : &observer->waiting) += spent;
    if (counter == &observer->others)
        observer->unnamed += spent;
    if (is_shown || observer->has_arrows)
        LC_RECORD(observer, "x", NULL, (int64_t)observer->entered, (int64_t)spent, observer->verb, counter->index);
    lc_recording_flush_if_due(observer, observer->left);
}

static comm_counter_kind_t kind_of(const char *name)
{
    if (strcmp(name, "send") == 0 || strcmp(name, "receive") == 0 || strcmp(name, "group") == 0)
        return COMM_COUNTER_REQUEST;
    bool moves_fields =
        strcmp(name, "redistribution") == 0 || strcmp(name, "shift") == 0 || strcmp(name, "site gather") == 0;
    return strstr(name, "plan") || moves_fields ? COMM_COUNTER_PLAN : COMM_COUNTER_COLLECTIVE;
}

lc_watch_t *lc_observe_enter(lc_observer_t *observer, lc_watch_t *watch, const char *name, lc_verb_t verb)
{
    static const char *const verbs[] = {"start ", "wait ", "test "};
    if (!watch->counter)
        watch->counter = lc_counter_of(observer, kind_of(name), name);
    if (observer->depth++ == 0) {
        lc_range_push(verbs[verb], name);
        lc_call_begins(observer, verb);
    }
    lc_watch_t *outer = observer->current;
    observer->current = watch;
    return outer;
}

/* Adds a completed message to the counters of its direction and its route. Its waiting time is only the part of the
 * current call since the previous message completed. That way no time is counted twice among the directions, or among
 * the routes. */
static void count_message(lc_observer_t *observer, lc_post_t *post)
{
    uint64_t now = observer->latest, waiting = 0;
    if (observer->verb != LC_START) {
        waiting = now - later(observer->charged, post->since);
        observer->charged = now;
    }
    lc_record_end_t end = post->end;
    if (post->message && !end.is_send && post->message->sent_bytes < end.bytes)
        end.bytes = post->message->sent_bytes;
    uint64_t overlapped = observer->outside - post->outside_before;
    if (post->direction) {
        lc_count(post->direction, end.bytes, waiting, overlapped);
        post->direction->has_left_rank |= !post->is_self_copy;
    }
    lc_count(post->route, end.bytes, waiting, overlapped);
    if (!end.is_send)
        lc_record_arrival(observer, &end, now + 1);
    if (post->track)
        post->track->post = NULL;
    post->is_counted = true;
    post->end.bytes = end.bytes;
}

static void end_watch(lc_observer_t *observer, lc_watch_t *watch)
{
    uint64_t sent = 0, received = 0;
    for (lc_post_t *post = watch->posts; post; post = post->next) {
        if (!post->is_counted)
            count_message(observer, post);
        if (!post->is_wait_recorded)
            lc_record_wait(observer, &post->end);
        *(post->end.is_send ? &sent : &received) += post->end.bytes;
    }
    lc_count(watch->counter, watch->counter->kind == COMM_COUNTER_REQUEST ? sent + received : sent, 0,
             observer->outside - watch->outside_before);
    if (watch->posts) {
        watch->last_post->next = observer->spare_posts;
        observer->spare_posts = watch->posts;
    }
    *watch = (lc_watch_t){.counter = watch->counter, .direction = watch->direction};
}

void lc_observe_leave(lc_observer_t *observer, lc_watch_t *outer, lc_verb_t verb, bool under_way)
{
    lc_watch_t *watch = observer->current;
    lc_call_time(observer);
    /* A start that was refused fails this test: the operation is not under way, or had been started already. */
    if (verb == LC_START && under_way && !watch->is_started) {
        watch->is_started = true;
        watch->outside_before = observer->outside;
    } else if (verb != LC_START && !under_way && watch->is_started) {
        end_watch(observer, watch);
    }
    observer->current = outer;
    if (--observer->depth == 0) {
        lc_call_ends(observer, watch->counter, verb != LC_TEST || !under_way);
        lc_range_pop();
    }
}

bool lc_observe_idle_hook(lc_observer_t *observer, comm_idle_hook_t hook, double idle_seconds, void *arg)
{
    int depth = observer->depth;
    if (!depth)
        return hook(idle_seconds, arg);
    lc_watch_t *current = observer->current;
    lc_verb_t verb = observer->verb;
    uint64_t entered = observer->entered;
    observer->depth = 0;
    observer->current = NULL;
    observer->left = lc_call_time(observer);
    bool paused = hook(idle_seconds, arg);
    /* A rank's timeline can show only one call at a time. So if another thread made a call while the hook ran, the
     * waiting call is shown as if it began now. */
    if (observer->entered != entered)
        observer->entered = observer->charged = lc_call_time(observer);
    observer->depth = depth;
    observer->current = current;
    observer->verb = verb;
    return paused;
}

static lc_post_t *take_post(lc_observer_t *observer)
{
    if (!observer->spare_posts) {
        lc_post_block_t *block = calloc(1, sizeof *block);
        if (!block) {
            lc_recording_stop(observer, ENOMEM);
            return NULL;
        }
        block->next = observer->post_blocks;
        observer->post_blocks = block;
        for (int i = 1; i < LC_POSTS_PER_BLOCK; i++)
            block->posts[i - 1].next = &block->posts[i];
        observer->spare_posts = block->posts;
    }
    lc_post_t *post = observer->spare_posts;
    observer->spare_posts = post->next;
    return post;
}

static lc_post_t *add_post(lc_watch_t *watch, const lc_message_t *message, int tag, size_t bytes)
{
    lc_observer_t *observer = message->comm->observer;
    lc_post_t *post = watch ? take_post(observer) : NULL;
    if (!post)
        return NULL;
    bool is_send = message->flags & LC_SEND;
    if (observer->depth && observer->verb != LC_START)
        lc_call_time(observer);
    /* The route can depend on the message's buffer, which is known only if the message itself was started. A lane's
     * message, for example, may never be. */
    bool has_buffer = bytes && message->bytes == bytes;
    comm_route_kind_t route =
        (has_buffer ? lc_buffer_route(message, &message->buffer) : lc_message_route(message, bytes)).kind;
    *post = (lc_post_t){.end = {is_send, lc_global_rank(message->comm, message->rank), tag, bytes},
                        .route = lc_route_counter(observer, route, is_send ? LC_ROUTE_SEND : LC_ROUTE_RECEIVE),
                        .since = observer->latest,
                        .outside_before = observer->outside,
                        .is_self_copy = route == COMM_ROUTE_SELF};
    *(watch->posts ? &watch->last_post->next : &watch->posts) = post;
    lc_record_post(observer, &post->end, observer->depth ? observer->latest + 1 : lc_observer_now(observer));
    return watch->last_post = post;
}

/* Returns the counter for a message that is addressed by a displacement on the grid. The counter's name says where the
 * peer lies, as in "send (0,0,0,1)". */
static lc_counter_t *direction_of(const lc_message_t *message)
{
    int displacement[COMM_MAX_DIMS], shown = COMM_MAX_DIMS;
    lc_key_displacement(message->key, displacement);
    while (shown > 4 && !displacement[shown - 1])
        shown--;
    bool is_send = message->flags & LC_SEND;
    char name[64] = "";
    lc_append(name, sizeof name, "%s ", is_send ? "send" : "receive");
    for (int d = 0; d < shown; d++)
        lc_append(name, sizeof name, "%c%d%s", d ? ',' : '(', is_send ? displacement[d] : -displacement[d],
                  d == shown - 1 ? ")" : "");
    return lc_counter_of(message->comm->observer, COMM_COUNTER_DIRECTION, name);
}

void lc_observe_message(const lc_message_t *message)
{
    const comm_t *comm = message->comm;
    lc_watch_t *watch = comm->observer->current;
    bool is_plain = comm == comm->observer->root && !message->key.address;
    lc_post_t *post = add_post(
        watch, message, is_plain ? (int)message->key.tag : lc_derived_tag(comm, message->key.address, message->key.tag),
        message->bytes);
    if (!post)
        return;
    if (message->key.address && !watch->direction)
        watch->direction = direction_of(message);
    post->message = message;
    post->direction = watch->direction;
}

static lc_watch_t *watch_of(const lc_observer_t *observer, lc_sender_t *sender)
{
    if (observer->current && observer->verb == LC_START)
        sender->watch = observer->current;
    return sender->watch;
}

void lc_observe_step(lc_sender_t *sender, const lc_message_t *message, size_t bytes)
{
    add_post(watch_of(message->comm->observer, sender), message,
             lc_derived_tag(message->comm, message->key.address, message->key.tag), bytes);
}

void lc_observe_lane(lc_sender_t *sender, lc_track_t *track, const lc_message_t *message, const char *direction,
                     uint64_t pairing, size_t bytes)
{
    lc_observer_t *observer = message->comm->observer;
    lc_watch_t *watch = watch_of(observer, sender);
    if (watch && !track->direction) {
        char name[COMM_MAX_NAME_BYTES + 1] = "";
        lc_append(name, sizeof name, "%s, %s %s", watch->counter->name, message->flags & LC_SEND ? "send" : "receive",
                  direction);
        track->direction = lc_counter_of(observer, COMM_COUNTER_DIRECTION, name);
        track->tag = lc_derived_tag(message->comm, message->key.address, pairing);
    }
    track->post = add_post(watch, message, track->tag, bytes);
    if (track->post) {
        track->post->track = track;
        track->post->direction = track->direction;
    }
}

/* A lane's message may complete during any call, but its completion is recorded only within a wait or test of its own
 * plan. A `wait` action anywhere else could come before a send that the peer needs first, and a replay of the recording
 * would then deadlock. */
void lc_observe_lane_done(lc_observer_t *observer, const lc_sender_t *sender, lc_track_t *track)
{
    lc_post_t *post = track->post;
    if (!post || observer->current != sender->watch || observer->verb == LC_START)
        return;
    lc_call_time(observer);
    count_message(observer, post);
    post->is_wait_recorded = !post->end.is_send;
    if (post->is_wait_recorded)
        lc_record_wait(observer, &post->end);
}
