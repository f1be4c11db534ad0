#include "bootstrap/agree.h"

#include "base/hash.h"
#include "core/family.h"

#include <inttypes.h>

/* The ranks that take part in an agreement. This rank is number `index` of `count`. `space` is the part of a message's
 * key that keeps the agreement's messages from matching any others. */
typedef struct {
    comm_t *comm;
    const char *call;
    const int *members; /* their ranks in `comm`, or NULL if all its ranks take part */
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

/* Leaves every rank with the merge of all ranks' records, by the dissemination algorithm. A record may be merged more
 * than once, so merging must be idempotent. */
static int spread(const participants_t *among, void *record, void *scratch, size_t bytes,
                  void (*merge)(void *, const void *))
{
    for (int64_t distance = 1; distance < among->count; distance *= 2) {
        lc_setup_message_t messages[] = {{LC_RECV, rank_at(among, distance), comm_contiguous(scratch, bytes)},
                                         {LC_SEND, rank_at(among, -distance), comm_contiguous(record, bytes)}};
        COMM_TRY(lc_setup_run(among->comm, among->call, among->space, messages, 2));
        merge(record, scratch);
    }
    return COMM_OK;
}

/* A vote is the record that the ranks exchange first in an agreement. Once merged, it shows whether any rank failed,
 * and whether the hashes of the ranks' values differ. It is small enough for one cell of a ring. Error messages and the
 * values themselves are exchanged only if it shows a failure or a difference. */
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
    return outcome->code == COMM_OK ? 0 : lc_outcome_is_secondary(outcome) ? 1 : 2;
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

/* Merges all ranks' votes into `vote`. The caller passes this rank's own outcome. If any rank failed, `outcome` is
 * replaced by the failure that is likeliest to be the first cause: see lc_outcome_merge. */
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
    among->comm->family->setup.all_know = polled == COMM_OK && vote->failed;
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
} value_range_t;

static void merge_ranges(void *into, const void *from)
{
    value_range_t *range = into;
    const value_range_t *other = from;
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
    value_range_t ranges[LC_MAX_AGREED_VALUES], others[LC_MAX_AGREED_VALUES];
    for (int i = 0; i < LC_MAX_AGREED_VALUES; i++) {
        int64_t value = i < count ? values[i].value : 0;
        ranges[i] = (value_range_t){value, value, among->index, among->index};
    }
    COMM_TRY(spread(among, ranges, others, sizeof ranges, merge_ranges));
    among->comm->family->setup.all_know = true;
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
