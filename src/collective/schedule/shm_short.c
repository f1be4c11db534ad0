/* The shortest collectives in shared memory: the sum of one double, and an allgather of a few words.
 *
 * Most of their time goes into moving cache lines between cores. So if there are only two members, they swap short data
 * through a single cache line, whose halves are called cells. Each member writes into the cell that it last read from.
 * One trip of the line to a member's core then both brings the partner's data and lets the member write its own data
 * for the next round. */
#include "collective/schedule/shm_round.h"

#define INLINE static inline __attribute__((always_inline))

/* The code in a cell's stamp that marks the data as a term of a sum. In an allgather, the code is the data's length. */
enum { SUM_CODE = CELL_BYTES + 1 };

INLINE int exchange_in_slots(lc_shm_collective_t *shm, const void *mine, size_t bytes, lc_contribution_t *all)
{
    shm->round++;
    COMM_TRY(post(shm, mine, bytes, EVERYONE));
    acknowledge(shm);
    for (int member = 0; member < shm->count; member++)
        if (member != shm->me)
            COMM_TRY(read_slot(shm, member, &all[member]));
    all[shm->me] = (lc_contribution_t){mine, bytes};
    return COMM_OK;
}

/* Returns whether the partner's cell holds data for this round, of the kind that `is_sum` asks for. If so, `theirs` is
 * set to a private copy of the data, and the two cells change owners for the next round. */
INLINE bool read_cell(lc_shm_collective_t *shm, bool is_sum, lc_contribution_t *theirs)
{
    cell_t *cell = shm->partners_cell;
    uint64_t code = atomic_load_explicit(&cell->stamp, memory_order_acquire) - (shm->round << LENGTH_BITS);
    if (is_sum ? code != SUM_CODE : code > CELL_BYTES)
        return false;
    memcpy(shm->from_cell, cell->data, is_sum ? sizeof(double) : CELL_BYTES);
    *theirs = (lc_contribution_t){shm->from_cell, is_sum ? sizeof(double) : code};
    shm->partners_cell = shm->own_cell;
    shm->own_cell = cell;
    shm->finished[!shm->me] = shm->round - 1;
    return true;
}

INLINE bool has_posted(const lc_shm_collective_t *shm, int member)
{
    return atomic_load_explicit(&slot_of(shm, member)->stamp, memory_order_acquire) >> LENGTH_BITS >= shm->round;
}

/* Finishes a swap between two members when the partner's data has not appeared in its cell. The partner may be late,
 * have too much data for a cell, or be in a call that uses only slots. So this member posts its data in its slot as
 * well, and takes the partner's from the cell or the slot, wherever it appears. A member that uses both always writes
 * its cell first, so the two members agree on whether the cells change owners. */
static __attribute__((noinline)) int await_partner(lc_shm_collective_t *shm, bool is_sum, const void *mine,
                                                   size_t bytes, lc_contribution_t *theirs)
{
    COMM_TRY(post(shm, mine, bytes, EVERYONE));
    acknowledge(shm);
    lc_waiter_t waiter = lc_waiter(shm->comm, shm->call);
    waiter.rank = rank_of(shm, !shm->me);
    for (;;) {
        bool posted = has_posted(shm, !shm->me);
        if (read_cell(shm, is_sum, theirs))
            return COMM_OK;
        if (posted)
            return read_slot(shm, !shm->me, theirs);
        COMM_TRY(lc_wait_step(&waiter));
    }
}

INLINE int swap_in_cells(lc_shm_collective_t *shm, bool is_sum, const void *mine, size_t bytes,
                         lc_contribution_t *theirs)
{
    cell_t *cell = shm->own_cell;
    /* The data is copied word by word, and the empty asm keeps the compiler from merging the loads. A load that is
     * wider than the stores that wrote `mine` would have to wait until those stores complete, and they are queued
     * behind the last round's slow store to the shared line. */
    for (size_t at = 0; at < (is_sum ? sizeof(double) : CELL_BYTES); at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)mine + at, sizeof word);
        __asm__("" : "+r"(word));
        memcpy(cell->data + at, &word, sizeof word);
    }
    atomic_store_explicit(&cell->stamp, ++shm->round << LENGTH_BITS | (is_sum ? SUM_CODE : bytes),
                          memory_order_release);
    lc_member_wake(shm->partner);
    lc_note_activity(shm->comm);
    for (unsigned polls = lc_spins(shm->comm) / 16; !read_cell(shm, is_sum, theirs); polls--) {
        if (polls == 0 || (!is_sum && has_posted(shm, !shm->me)))
            return await_partner(shm, is_sum, mine, bytes, theirs);
        lc_relax();
        /* Fetches the cache line for writing, so that it arrives ready for this member's next write. */
        lc_claim_line((const char *)cell);
    }
    return COMM_OK;
}

static __attribute__((noinline)) int exchange_among_all(lc_shm_collective_t *shm, const void *mine, size_t bytes,
                                                        lc_contribution_t *all)
{
    return exchange_in_slots(shm, mine, bytes, all);
}

int lc_shm_collective_exchange(lc_shm_collective_t *shm, const char *call, const void *mine, size_t bytes,
                               lc_contribution_t *all)
{
    shm->call = call;
    shm->signature = 0;
    if (shm->count > 2 || bytes > CELL_BYTES)
        return exchange_among_all(shm, mine, bytes, all);
    all[shm->me] = (lc_contribution_t){mine, bytes};
    return swap_in_cells(shm, false, mine, bytes, &all[!shm->me]);
}

int lc_shm_collective_swap(lc_shm_collective_t *shm, const char *call, uint64_t first, uint64_t second, uint64_t third,
                           lc_contribution_t *theirs)
{
    const uint64_t mine[] = {first, second, third};
    _Static_assert(sizeof mine == CELL_BYTES, "the words fill a cell");
    shm->call = call;
    shm->signature = 0;
    return swap_in_cells(shm, false, mine, sizeof mine, theirs);
}

static __attribute__((noinline)) int sum_in_slots(lc_shm_collective_t *shm, double *value)
{
    lc_contribution_t all[LC_SMALL_HOST];
    COMM_TRY(exchange_in_slots(shm, value, sizeof *value, all));

    /* NOLINTBEGIN(clang-analyzer-core.*): there are two members or more, and each has an entry */
    double sums[LC_SMALL_HOST];
    int count = shm->count;
    sums[0] = *(const double *)all[0].data + *(const double *)all[1].data;
    for (int i = 2; i < count; i++)
        sums[i] = *(const double *)all[i].data;
    for (int i = 2; i + 1 < count; i += 2)
        sums[i] += sums[i + 1];
    for (int span = 2; span < count; span *= 2)
        for (int i = 0; i + span < count; i += 2 * span)
            sums[i] += sums[i + span];
    /* NOLINTEND(clang-analyzer-core.*) */
    *value = LC_SAME_NAN(sums[0]);
    return COMM_OK;
}

int lc_shm_collective_sum(lc_shm_collective_t *shm, const char *call, double *value)
{
    shm->call = call;
    shm->signature = signature_of(COMM_ALLREDUCE, COMM_DOUBLE, COMM_SUM, sizeof *value);
    if (shm->count > 2)
        return sum_in_slots(shm, value);
    lc_contribution_t theirs;
    COMM_TRY(swap_in_cells(shm, true, value, sizeof *value, &theirs));
    double sum;
    memcpy(&sum, theirs.data, sizeof sum);
    sum += *value;
    *value = LC_SAME_NAN(sum);
    return COMM_OK;
}
