#include "halo/host/driver.h"

#include "base/clock.h"
#include "bootstrap/agree.h"
#include "box/share.h"
#include "core/wait.h"
#include "halo/host/checksum.h"

#include <stdlib.h>

/* The copies and sends that one call has put off, so that the family's threads are woken once for all of them. */
typedef struct {
    lc_batch_t batch;
    const lc_halo_message_t *unsent[LC_BATCH_SPANS]; /* messages to be sent once the batch has packed them */
    int unsent_count;
} backlog_t;

typedef struct {
    lc_halo_driver_t driver;
    backlog_t backlog;
    lc_lanes_t *lanes;
    lc_loans_t *loans;   /* NULL unless the plan has ghosts in place */
    int next_send;       /* the first message that this exchange has yet to send */
    int arrived;         /* the receives with a lower index than this are known to be done */
    int failed_lane;     /* the first lane that failed in this exchange, or -1 */
    uint32_t source_crc; /* in checking mode, the CRC of the data to be sent, taken at the start */
    /* Whether copying is shared among the family's threads. It is set only during this plan's own starts, waits and
     * tests, and only if the family has threads. */
    bool is_sharing;
    bool mixes_routes; /* some lanes take the backend, and some don't */
    struct {
        bool pending, on_backend;
        /* The lane has a store policy, since its messages may be long enough for streaming stores to matter. */
        bool has_policy;
    } lane[];
} host_driver_t;

static void clear_backlog(host_driver_t *host)
{
    backlog_t *backlog = &host->backlog;
    lc_batch_run(&backlog->batch);
    for (int i = 0; i < backlog->unsent_count; i++)
        lc_lane_send(host->lanes, backlog->unsent[i]->lane, backlog->unsent[i]->bytes);
    backlog->unsent_count = 0;
}

static inline void catch_up(host_driver_t *host)
{
    if (host->is_sharing)
        clear_backlog(host);
}

static inline host_driver_t *begin_sharing(host_driver_t *host)
{
    host->is_sharing = host->backlog.batch.threads->count != 0;
    return host;
}

static inline void end_sharing(host_driver_t *const *host)
{
    if ((*host)->is_sharing) {
        clear_backlog(*host);
        (*host)->is_sharing = false;
    }
}

/* Declares the variable `host`, which points to the driver's state. From here until the enclosing function returns, the
 * driver's copying is shared among the family's threads, if it has any. */
#define SHARING(host, driver)                                                                                          \
    __attribute__((cleanup(end_sharing))) host_driver_t *const host = begin_sharing((host_driver_t *)(driver))

/* Runs jobs at once, unless copying is shared among threads. In that case it adds them to the backlog's batch, and they
 * are certain to be done only after the next catch_up. */
static inline void run_jobs(host_driver_t *host, lc_span_t jobs, const lc_peer_copy_t *copy)
{
    if (!jobs.count)
        return;
    const lc_job_t *first = &host->driver.program->list.jobs[jobs.first];
    if (host->is_sharing)
        lc_batch_add(&host->backlog.batch, first, jobs.count, copy);
    else
        lc_run_jobs(first, jobs.count, host->driver.plan->buffers, copy);
}

/* Records that a message has failed. Later stages are still sent, so that no rank hangs, but their receivers don't
 * learn of the failure. So the inbox of a failed receive is filled with NaN. Otherwise its old contents would be
 * forwarded as if they were new. */
static __attribute__((cold, noinline)) void note_failure(host_driver_t *host, const lc_halo_message_t *message)
{
    if (host->failed_lane < 0)
        host->failed_lane = message->lane;
    if (!message->is_send)
        memset(lc_lane_inbox(host->lanes, message->lane), 0xff, message->bytes);
}

/* Returns whether a message is done. When a receive is first found done, this enters the addresses of its sections in
 * the plan's table of buffers. */
static inline bool is_done(host_driver_t *host, const lc_halo_message_t *message, const char *call)
{
    int lane = message->lane;
    if (!host->lane[lane].pending)
        return true;
    if (!lc_lane_done(host->lanes, lane))
        return false;
    host->lane[lane].pending = false;
    if (lc_lane_result(host->lanes, lane, call) != COMM_OK)
        note_failure(host, message);
    if (!message->is_send) {
        const lc_program_t *program = host->driver.program;
        char *inbox = lc_lane_inbox(host->lanes, lane);
        for (int s = message->sections.first; s < message->sections.first + message->sections.count; s++)
            host->driver.plan->buffers[lc_section_buffer(program, s)] = inbox + program->sections[s].offset;
    }
    return true;
}

static inline __attribute__((always_inline)) void send_message(host_driver_t *host, const lc_halo_message_t *message)
{
    const lc_program_t *program = host->driver.program;
    const lc_halo_plan_t *plan = host->driver.plan;
    int lane = message->lane;
    host->lane[lane].pending = true;
    if (message->whole && host->lane[lane].on_backend) {
        const lc_job_t *job = message->whole;
        comm_buffer_t face = comm_strided(plan->buffers[job->from.buffer] + job->from.offset, (size_t)job->run,
                                          (size_t)job->extent[0], job->from.stride[0]);
        if (lc_lane_send_unpacked(host->lanes, lane, &face))
            return;
    }
    char *outbox = lc_lane_outbox(host->lanes, lane);
    size_t copied = message->loan_count ? lc_loans_lend(host->loans, message) : message->bytes;
    lc_store_policy_t *policy = host->lane[lane].has_policy ? lc_lane_store_policy(host->lanes, lane, copied) : NULL;
    lc_peer_copy_t copy;
    lc_peer_copy_begin(&copy, policy, copied);
    /* If the store policy is timing this message's packing, run the backlog first, so that it isn't timed too. */
    if (copy.timed && host->is_sharing) {
        clear_backlog(host);
        copy.began = lc_now();
    }
    for (int s = message->sections.first, end = s + message->sections.count; copied && s < end; s++) {
        const lc_section_t *section = &program->sections[s];
        if (!lc_is_selected(program, section->region) || (copied < message->bytes && lc_loans_lent(host->loans, s)))
            continue;
        plan->buffers[lc_section_buffer(program, s)] = outbox + section->offset;
        run_jobs(host, section->jobs, policy ? &copy : NULL);
    }
    if (copy.timed)
        catch_up(host);
    if (policy)
        lc_lanes_end_copy(host->lanes, &copy);
    if (!host->is_sharing) {
        lc_lane_send(host->lanes, lane, message->bytes);
        return;
    }
    host->backlog.unsent[host->backlog.unsent_count++] = message;
    if (host->backlog.unsent_count == LC_BATCH_SPANS)
        clear_backlog(host);
}

/* Sends each message whose earlier stages have arrived, and returns whether all messages have now been sent. */
static bool send_what_is_ready(host_driver_t *host)
{
    const lc_program_t *program = host->driver.program;
    for (; host->next_send < program->message_count; host->next_send++) {
        const lc_halo_message_t *message = &program->messages[host->next_send];
        if (message->bytes == 0 || host->lane[message->lane].pending)
            continue;
        for (; message->stage && host->arrived < program->receive_count &&
               program->messages[host->arrived].stage < message->stage;
             host->arrived++)
            if (!is_done(host, &program->messages[host->arrived], "comm_halo_wait"))
                return false;
        send_message(host, message);
    }
    return true;
}

/* Sends the later stages that have become ready. Another thread may call this while the plan's own wait is in the
 * user's idle hook. That thread must copy alone, so sharing is turned off while any wait is in the hook. */
static void advance(lc_halo_driver_t *driver)
{
    host_driver_t *host = (host_driver_t *)driver;
    int before = host->next_send;
    bool was_sharing = host->is_sharing;
    host->is_sharing = was_sharing && !host->backlog.batch.threads->idling_waits;
    driver->has_work = !send_what_is_ready(host);
    host->is_sharing = was_sharing;
    if (host->next_send == before)
        return;
    catch_up(host);
    lc_lanes_flush(host->lanes);
}

static void copy_within_rank(host_driver_t *host)
{
    const lc_program_t *program = host->driver.program;
    const lc_halo_plan_t *plan = host->driver.plan;
    bool poisons = plan->spec.defers_ghosts && program == &plan->forward;
    if (!program->local_count && !poisons)
        return;
    for (int r = 0, count = program->region_count; r < count; r++) {
        const lc_region_t *region = &program->regions[r];
        if (!lc_is_selected(program, region->faces) || (host->loans && lc_loans_borrows_own(host->loans, r)))
            continue;
        run_jobs(host, region->local, NULL);
        if (poisons && region->finish.count)
            lc_poison_jobs(&program->list.jobs[region->finish.first], region->finish.count, plan->buffers);
    }
}

static bool is_checking(const lc_halo_plan_t *plan)
{
    return plan->spec.defers_ghosts && lc_verifying(plan->comm);
}

/* Starts an exchange. Receives are posted before anything is packed, so that no message arrives unexpected. Then come
 * the sends, with those through the backend first because they take longest. The copies within the rank come last,
 * since no other rank waits for them. */
static int start(lc_halo_driver_t *driver, const char *call)
{
    SHARING(host, driver);
    const lc_program_t *program = driver->program;
    if (host->loans)
        COMM_TRY(lc_loans_admit(host->loans, call));
    host->failed_lane = -1;
    host->arrived = 0;
    host->next_send = program->receive_count;
    const lc_halo_message_t *message = program->messages, *sends = message + program->receive_count;
    for (; message < sends; message++) {
        if (message->bytes == 0)
            continue;
        host->lane[message->lane].pending = true;
        lc_lane_receive(host->lanes, message->lane, message->bytes);
    }
    if (host->mixes_routes) {
        for (; message < program->messages + program->message_count; message++)
            if (message->stage == 0 && message->bytes && host->lane[message->lane].on_backend)
                send_message(host, message);
        catch_up(host);
    }
    driver->has_work = !send_what_is_ready(host);
    catch_up(host);
    lc_lanes_flush(host->lanes);
    /* The flush has delivered the rank's messages to itself, so a later stage may now be ready to send. */
    if (driver->has_work)
        advance(driver);
    if (is_checking(driver->plan))
        host->source_crc = lc_halo_source_crc(driver);
    copy_within_rank(host);
    return COMM_OK;
}

static inline int wait_for_message(host_driver_t *host, const lc_halo_message_t *message, lc_waiter_t *waiter)
{
    while (host->lane[message->lane].pending && !is_done(host, message, waiter->call)) {
        catch_up(host);
        COMM_TRY(lc_wait_step(waiter));
    }
    return COMM_OK;
}

/* Waits for the messages of region `r`, and unpacks them unless some message of this exchange has failed. Callers
 * finish regions in the order of their indices, which fixes the order of a reverse exchange's additions. */
static inline int finish_region(host_driver_t *host, const lc_program_t *program, int r, lc_waiter_t *waiter)
{
    const lc_region_t *region = &program->regions[r];
    for (int s = region->first_arrival; s >= 0; s = program->sections[s].next_arrival)
        COMM_TRY(wait_for_message(host, &program->messages[program->sections[s].message], waiter));
    host->driver.finished[r] = true;
    lc_halo_plan_t *plan = host->driver.plan;
    const lc_alias_t *alias = &region->ghosts;
    if (alias->section >= 0)
        lc_halo_point_buffers(plan, r, plan->buffers[lc_section_buffer(program, alias->section)] + alias->offset);
    else if (host->failed_lane < 0)
        run_jobs(host, region->finish, NULL);
    return COMM_OK;
}

static int outcome(host_driver_t *host, const char *call)
{
    return host->failed_lane < 0 ? COMM_OK : lc_lane_result(host->lanes, host->failed_lane, call);
}

static int wait_faces(lc_halo_driver_t *driver, unsigned faces, const char *call)
{
    SHARING(host, driver);
    lc_waiter_t waiter = lc_waiter(driver->plan->comm, call);
    for (int r = 0; r < driver->program->region_count; r++)
        if (lc_region_is_due(driver, r, faces))
            COMM_TRY(finish_region(host, driver->program, r, &waiter));
    return outcome(host, call);
}

static unsigned arrived_faces(lc_halo_driver_t *driver, unsigned faces, const char *call)
{
    const lc_program_t *program = driver->program;
    for (unsigned left = faces & ((1U << 2 * driver->plan->spec.geometry.ndim) - 1); left; left &= left - 1) {
        unsigned face = left & -left;
        int r = driver->plan->region_index[face];
        if (r < 0 || !lc_region_is_due(driver, r, face))
            continue;
        for (int s = program->regions[r].first_arrival; s >= 0; s = program->sections[s].next_arrival)
            if (!is_done((host_driver_t *)driver, &program->messages[program->sections[s].message], call))
                faces &= ~face;
    }
    return faces;
}

static bool all_are_done(host_driver_t *host, const char *call)
{
    const lc_program_t *program = host->driver.program;
    lc_progress(host->driver.plan->comm);
    bool done = !host->driver.has_work;
    for (int m = 0; done && m < program->message_count; m++)
        done = is_done(host, &program->messages[m], call);
    return done;
}

static int finish(lc_halo_driver_t *driver, bool waits, bool *ended, const char *call)
{
    SHARING(host, driver);
    if (!waits && !all_are_done(host, call))
        return COMM_OK;
    lc_waiter_t waiter = lc_waiter(driver->plan->comm, call);
    const lc_program_t *program = driver->program;
    for (int r = 0, count = program->region_count; r < count; r++)
        if (program->regions[r].first_arrival >= 0 && lc_region_is_due(driver, r, COMM_ALL_FACES))
            COMM_TRY(finish_region(host, program, r, &waiter));
    catch_up(host);
    while (driver->has_work)
        COMM_TRY(lc_wait_step(&waiter));
    /* Only the sends are left to wait for. Each receive is done by now, since unpacking a region or forwarding has
     * waited for it. */
    for (int m = program->receive_count; m < program->message_count; m++)
        COMM_TRY(wait_for_message(host, &program->messages[m], &waiter));
    *ended = true;
    if (is_checking(driver->plan)) {
        if (host->loans)
            lc_loans_take_checksums(host->loans);
        COMM_TRY(lc_halo_check_sources(driver, host->source_crc, "wait", call));
    }
    return outcome(host, call);
}

static int copy(lc_halo_driver_t *driver, void *to, const void *from, size_t bytes, const char *call)
{
    (void)driver, (void)call;
    if (from)
        memcpy(to, from, bytes);
    else
        memset(to, 0xff, bytes);
    return COMM_OK;
}

static char *outbox(const lc_halo_driver_t *driver, int lane)
{
    return lc_lane_outbox(((const host_driver_t *)driver)->lanes, lane);
}

static comm_route_t route(const lc_halo_driver_t *driver, int lane)
{
    return lc_lane_route(((const host_driver_t *)driver)->lanes, lane);
}

static void destroy(lc_halo_driver_t *driver)
{
    lc_lanes_destroy(((host_driver_t *)driver)->lanes);
    free(driver);
}

static const lc_halo_ops_t ops = {.start = start,
                                  .advance = advance,
                                  .advances_on_any_thread = true,
                                  .wait_faces = wait_faces,
                                  .finish = finish,
                                  .copy = copy,
                                  .outbox = outbox,
                                  .route = route,
                                  .destroy = destroy,
                                  .arrived_faces = arrived_faces};

int lc_halo_host_open(lc_halo_plan_t *plan, const char *call, int status, lc_halo_driver_t **driver, lc_loans_t **loans)
{
    host_driver_t *host =
        status == COMM_OK ? calloc(1, sizeof *host + (size_t)plan->lane_count * sizeof *host->lane) : NULL;
    if (!host)
        return lc_agree(plan->comm, call, status == COMM_OK ? lc_out_of_memory(plan->comm, call) : status);
    host->driver = (lc_halo_driver_t){.ops = &ops, .plan = plan, .program = &plan->forward};
    lc_batch_init(&host->backlog.batch, plan->comm, plan->buffers);
    *driver = &host->driver;
    COMM_TRY(lc_agree(plan->comm, call, COMM_OK));
    lc_loans_size_descriptors(plan);
    COMM_TRY(lc_lanes_create(plan->comm, call, plan->spec.label, plan->lanes, plan->lane_count, &host->lanes));
    for (int lane = 0; lane < plan->lane_count; lane++) {
        host->lane[lane].on_backend = route(*driver, lane).kind == COMM_ROUTE_BACKEND;
        host->lane[lane].has_policy =
            !plan->spec.send_buffers && lc_lane_store_policy(host->lanes, lane, plan->lanes[lane].capacity);
        host->mixes_routes |= host->lane[lane].on_backend != host->lane[0].on_backend;
    }
    if (plan->spec.in_place)
        COMM_TRY(lc_loans_create(*driver, host->lanes, call, loans));
    host->loans = *loans;
    lc_halo_host_follow_ways(*driver);
    return COMM_OK;
}

/* Sets each lane's store policy from the plan's ways. A message with several regions takes the way of its first
 * region. */
static void pin_store_policies(host_driver_t *host, const lc_program_t *program)
{
    for (int m = program->receive_count; m < program->message_count; m++) {
        const lc_halo_message_t *message = &program->messages[m];
        lc_store_policy_t *policy = lc_lane_store_policy(host->lanes, message->lane, message->capacity);
        if (policy)
            policy->pinned = lc_halo_way_of(host->driver.plan, program->sections[message->sections.first].region);
    }
}

void lc_halo_host_follow_ways(lc_halo_driver_t *driver)
{
    pin_store_policies((host_driver_t *)driver, &driver->plan->reverse);
    pin_store_policies((host_driver_t *)driver, &driver->plan->forward);
}

lc_lanes_t **lc_halo_host_lanes(lc_halo_driver_t *driver)
{
    return &((host_driver_t *)driver)->lanes;
}
