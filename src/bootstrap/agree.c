#include "bootstrap/agree.h"

#include "base/hash.h"
#include "core/family.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

enum { RETRIES = 4, NANOSECONDS_BETWEEN_RETRIES = 500000 };

static bool should_retry(const lc_message_t *message, int *retries)
{
    /* A checked message may be half sent. */
    if (message->active || message->status != COMM_ERR_MEMORY || lc_verifying(message->comm) || ++*retries > RETRIES)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_BETWEEN_RETRIES}, NULL);
    return true;
}

void lc_setup_start(lc_message_t *message, comm_buffer_t buffer)
{
    int retries = 0;
    do
        lc_message_start(message, buffer);
    while (should_retry(message, &retries));
}

int lc_setup_wait(lc_message_t *message, const char *call)
{
    int status = lc_message_wait(message, call);
    for (int retries = 0; should_retry(message, &retries); status = lc_message_wait(message, call))
        lc_message_start(message, message->buffer);
    return status;
}

/* The ranks that take part, and how their messages are kept apart. */
typedef struct {
    comm_t *comm;
    const char *call;
    const int *members; /* NULL for all of comm */
    int count, index;
    lc_space_t space;
} participants_t;

static participants_t everyone(comm_t *comm, const char *call, lc_space_t space)
{
    return (participants_t){comm, call, NULL, comm->size, comm->rank, space};
}

static int rank_at(const participants_t *among, int64_t steps)
{
    int index = (int)((among->index + steps + among->count) % among->count);
    return among->members ? among->members[index] : index;
}

typedef struct {
    unsigned direction;
    int rank;
    comm_buffer_t buffer;
} transfer_t;

enum { MOST_TRANSFERS = 4 };

static int run_transfers(const participants_t *among, const transfer_t *transfers, int count)
{
    lc_message_t messages[MOST_TRANSFERS];
    for (int i = 0; i < count; i++) {
        lc_message_init(&messages[i], among->comm, transfers[i].direction, transfers[i].rank, among->space, 0,
                        among->call);
        lc_setup_start(&messages[i], transfers[i].buffer);
    }
    int status = COMM_OK;
    for (int i = count - 1; i >= 0 && status == COMM_OK; i--)
        if (lc_message_done(&messages[i]))
            status = lc_message_result(&messages[i], among->call);
    for (int i = 0; i < count && status == COMM_OK; i++)
        status = lc_setup_wait(&messages[i], among->call);
    for (int i = 0; i < count; i++)
        lc_message_destroy(&messages[i]);
    return status;
}

/* Leaves every rank with the merge of all records. A record may be merged more than once. */
static int spread(const participants_t *among, void *record, void *scratch, size_t bytes,
                  void (*merge)(void *, const void *))
{
    for (int64_t distance = 1; distance < among->count; distance *= 2) {
        transfer_t transfers[] = {{LC_RECV, rank_at(among, distance), comm_contiguous(scratch, bytes)},
                                  {LC_SEND, rank_at(among, -distance), comm_contiguous(record, bytes)}};
        COMM_TRY(run_transfers(among, transfers, 2));
        merge(record, scratch);
    }
    return COMM_OK;
}

/* Small enough for one cell of shared memory. Details are sent only if it shows trouble. */
typedef struct {
    uint64_t least_hash, greatest_hash;
    uint32_t highest, failed;
} vote_t;

static void merge_votes(void *into, const void *from)
{
    vote_t *vote = into;
    const vote_t *other = from;
    if (other->least_hash < vote->least_hash)
        vote->least_hash = other->least_hash;
    if (other->greatest_hash > vote->greatest_hash)
        vote->greatest_hash = other->greatest_hash;
    if (other->highest > vote->highest)
        vote->highest = other->highest;
    vote->failed |= other->failed;
}

static int weight(const lc_outcome_t *outcome)
{
    return outcome->code == COMM_OK ? 0 : outcome->code == COMM_ERR_PEER || outcome->follows_another ? 1 : 2;
}

void lc_outcome_merge(lc_outcome_t *outcome, const lc_outcome_t *other)
{
    if (weight(other) > weight(outcome) || (weight(other) == weight(outcome) && other->rank < outcome->rank))
        *outcome = *other;
}

static void merge_outcomes(void *into, const void *from)
{
    lc_outcome_merge(into, from);
}

void lc_outcome_set(lc_outcome_t *outcome, int rank, int code)
{
    *outcome = (lc_outcome_t){.rank = rank, .code = code};
    if (code < 0)
        lc_append(outcome->error, sizeof outcome->error, "%s", comm_error());
}

/* `outcome` is this rank's on the way in, and the first failure's on the way out. */
static int poll_ranks(const participants_t *among, vote_t *vote, lc_outcome_t *outcome)
{
    vote_t other_vote;
    vote->failed = outcome->code != COMM_OK;
    COMM_TRY(spread(among, vote, &other_vote, sizeof *vote, merge_votes));
    lc_outcome_t other;
    return vote->failed ? spread(among, outcome, &other, sizeof other, merge_outcomes) : COMM_OK;
}

static int agree(const participants_t *among, int status, vote_t *vote)
{
    lc_outcome_t outcome;
    lc_outcome_set(&outcome, among->index, status);
    int polled = poll_ranks(among, vote, &outcome);
    among->comm->family->agreed = polled == COMM_OK && vote->failed;
    return outcome.code == COMM_OK ? polled : comm_fail(outcome.code, "%s", outcome.error);
}

int lc_agree(comm_t *comm, const char *call, int status)
{
    participants_t among = everyone(comm, call, LC_SPACE_SETUP);
    return agree(&among, status, &(vote_t){0});
}

int lc_agree_on_outcome(comm_t *comm, const char *call, lc_outcome_t *outcome)
{
    participants_t among = everyone(comm, call, LC_SPACE_EXIT);
    return poll_ranks(&among, &(vote_t){0}, outcome);
}

int lc_agree_among(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                   uint32_t *highest)
{
    participants_t among = {comm, call, members, count, index, LC_SPACE_TEAM};
    uint64_t hash = 0;
    for (int i = 0; members && i < count; i++)
        hash = lc_hash_value(hash, (uint64_t)members[i]);
    vote_t vote = {hash, hash, *highest, 0};
    COMM_TRY(agree(&among, status, &vote));
    if (vote.least_hash != vote.greatest_hash)
        return lc_fail(comm, COMM_ERR_MISMATCH, call, "the members passed different lists of ranks");
    *highest = vote.highest;
    return COMM_OK;
}

typedef struct {
    int64_t least, greatest;
    int least_rank, greatest_rank;
} range_t;

static void merge_ranges(void *into, const void *from)
{
    range_t *range = into;
    const range_t *other = from;
    for (int i = 0; i < LC_MAX_AGREED_VALUES; i++, range++, other++) {
        if (other->least < range->least || (other->least == range->least && other->least_rank < range->least_rank)) {
            range->least = other->least;
            range->least_rank = other->least_rank;
        }
        if (other->greatest > range->greatest ||
            (other->greatest == range->greatest && other->greatest_rank < range->greatest_rank)) {
            range->greatest = other->greatest;
            range->greatest_rank = other->greatest_rank;
        }
    }
}

static int name_difference(const participants_t *among, const lc_agreed_value_t *values, int count)
{
    range_t ranges[LC_MAX_AGREED_VALUES], others[LC_MAX_AGREED_VALUES];
    for (int i = 0; i < LC_MAX_AGREED_VALUES; i++) {
        int64_t value = i < count ? values[i].value : 0;
        ranges[i] = (range_t){value, value, among->index, among->index};
    }
    COMM_TRY(spread(among, ranges, others, sizeof ranges, merge_ranges));
    among->comm->family->agreed = true;
    for (int i = 0; i < count; i++) {
        if (ranges[i].least == ranges[i].greatest)
            continue;
        char name[128] = "";
        lc_append(name, sizeof name, values[i].index < 0 ? "%s" : "%s[%d]", values[i].name, values[i].index);
        return lc_fail(among->comm, COMM_ERR_MISMATCH, among->call,
                       "ranks disagree on %s: rank %d has %" PRId64 " and rank %d has %" PRId64, name,
                       ranges[i].least_rank, ranges[i].least, ranges[i].greatest_rank, ranges[i].greatest);
    }
    return lc_fail(among->comm, COMM_ERR_MISMATCH, among->call, "another rank is in a different collective call");
}

int lc_agree_on(comm_t *comm, const char *call, int status, const lc_agreed_value_t *values, int count)
{
    participants_t among = everyone(comm, call, LC_SPACE_SETUP);
    uint64_t hash = 0;
    for (int i = 0; status == COMM_OK && i < count; i++)
        hash = lc_hash_value(hash, (uint64_t)values[i].value);
    vote_t vote = {hash, hash, 0, 0};
    COMM_TRY(agree(&among, status, &vote));
    return vote.least_hash == vote.greatest_hash ? COMM_OK : name_difference(&among, values, count);
}

/* One item per rank, in a row: of sizes[rank] bytes or, without that array, of `bytes`. */
typedef struct {
    char *all;
    const size_t *sizes;
    size_t bytes;
} items_t;

static size_t offset_of(const items_t *items, int64_t rank)
{
    size_t offset = (size_t)rank * items->bytes;
    for (int before = 0; items->sizes && before < rank; before++)
        offset += items->sizes[before];
    return offset;
}

/* `count` items from `first` on, in one transfer or, where they wrap around, two. */
static int add_transfers(transfer_t *transfers, transfer_t transfer, const participants_t *among, const items_t *items,
                         int first, int64_t count)
{
    int64_t before_end = count < among->count - first ? count : among->count - first;
    size_t start = offset_of(items, first);
    transfers[0] = transfers[1] = transfer;
    transfers[0].buffer = comm_contiguous(items->all + start, offset_of(items, first + before_end) - start);
    transfers[1].buffer = comm_contiguous(items->all, offset_of(items, count - before_end));
    return count > before_end ? 2 : 1;
}

static int gather_items(comm_t *comm, const char *call, const items_t *items)
{
    participants_t among = everyone(comm, call, LC_SPACE_SETUP);
    for (int64_t held = 1; held < comm->size; held *= 2) {
        int64_t count = held < comm->size - held ? held : comm->size - held;
        int ahead = rank_at(&among, held), behind = rank_at(&among, -held);
        transfer_t transfers[MOST_TRANSFERS];
        int used = add_transfers(transfers, (transfer_t){LC_RECV, .rank = ahead}, &among, items, ahead, count);
        used +=
            add_transfers(transfers + used, (transfer_t){LC_SEND, .rank = behind}, &among, items, comm->rank, count);
        COMM_TRY(run_transfers(&among, transfers, used));
    }
    return COMM_OK;
}

int lc_gather_all(comm_t *comm, const char *call, const void *mine, void *all, size_t bytes)
{
    memmove((char *)all + (size_t)comm->rank * bytes, mine, bytes);
    return gather_items(comm, call, &(items_t){all, NULL, bytes});
}

int lc_gather_varied(comm_t *comm, const char *call, void *all, const size_t *sizes)
{
    return gather_items(comm, call, &(items_t){all, sizes, 0});
}

int lc_fold_all(comm_t *comm, const char *call, void *record, void *scratch, size_t bytes,
                void (*merge)(void *into, const void *from))
{
    participants_t among = everyone(comm, call, LC_SPACE_SETUP);
    comm_buffer_t mine = comm_contiguous(record, bytes);
    int64_t span = 1;
    for (; span < comm->size && !(comm->rank & span); span *= 2) {
        if (comm->rank + span >= comm->size)
            continue;
        COMM_TRY(
            run_transfers(&among, &(transfer_t){LC_RECV, rank_at(&among, span), comm_contiguous(scratch, bytes)}, 1));
        merge(record, scratch);
    }
    if (comm->rank) {
        COMM_TRY(run_transfers(&among, &(transfer_t){LC_SEND, rank_at(&among, -span), mine}, 1));
        COMM_TRY(run_transfers(&among, &(transfer_t){LC_RECV, rank_at(&among, -span), mine}, 1));
    }
    while (span /= 2)
        if (comm->rank + span < comm->size)
            COMM_TRY(run_transfers(&among, &(transfer_t){LC_SEND, rank_at(&among, span), mine}, 1));
    return COMM_OK;
}
