/* The board's shortest operations: swapping records, and the sum of one double. */
#include "collective/schedule/shm_round.h"

/* Two members sum in one cache line, which then carries one's term there and the other's back. Each has two cells. */
typedef struct {
    _Atomic uint64_t round;
    double term;
} pair_cell_t;

/* `inline` lets the sum's constant length shorten it. */
static inline __attribute__((always_inline)) int exchange(lc_board_t *board, const void *mine, size_t bytes,
                                                          lc_record_t *records)
{
    board->round++;
    COMM_TRY(post(board, mine, bytes, EVERYONE));
    acknowledge(board);
    for (int member = 0; member < board->count; member++)
        if (member != board->me)
            COMM_TRY(read_record(board, member, &records[member]));
    records[board->me] = (lc_record_t){mine, bytes};
    return COMM_OK;
}

int lc_board_exchange(lc_board_t *board, const char *call, const void *mine, size_t bytes, lc_record_t *records)
{
    board->call = call;
    board->signature = 0;
    return exchange(board, mine, bytes, records);
}

static inline bool take_term(const pair_cell_t *cells, uint64_t round, double *term)
{
    for (int i = 0; i < 2; i++)
        if (atomic_load_explicit(&cells[i].round, memory_order_acquire) == round) {
            *term = cells[i].term;
            return true;
        }
    return false;
}

/* The other member may be in another call, which knows only of slots. So a term that has waited goes there too. */
static __attribute__((noinline)) int await_term(lc_board_t *board, const pair_cell_t *cells, double mine, double *term)
{
    COMM_TRY(post(board, &mine, sizeof mine, EVERYONE));
    acknowledge(board);
    lc_waiter_t waiter = lc_waiter(board->comm, board->call);
    waiter.rank = rank_of(board, !board->me);
    for (const slot_t *slot = slot_of(board, !board->me);;) {
        bool posted = atomic_load_explicit(&slot->stamp, memory_order_acquire) >> LENGTH_BITS >= board->round;
        if (take_term(cells, board->round, term))
            return COMM_OK;
        if (posted)
            break;
        COMM_TRY(lc_wait_step(&waiter));
    }
    lc_record_t record;
    COMM_TRY(read_record(board, !board->me, &record));
    memcpy(term, record.data, sizeof *term);
    return COMM_OK;
}

/* A cell is free again after the next sum, which its reader can't have entered without reading it. */
static inline int sum_in_pair(lc_board_t *board, double *value)
{
    pair_cell_t(*cells)[2] = (void *)acknowledgement_of(board, 2);
    pair_cell_t *mine = &cells[board->me][board->pair_sums++ % 2];
    int other = !board->me;
    mine->term = *value;
    atomic_store_explicit(&mine->round, ++board->round, memory_order_release);
    lc_member_wake(board->partner);
    lc_note_activity(board->comm);
    double term = 0;
    for (unsigned polls = lc_spins(board->comm) / 16; !take_term(cells[other], board->round, &term); polls--) {
        if (polls == 0) {
            COMM_TRY(await_term(board, cells[other], *value, &term));
            break;
        }
        lc_relax();
        lc_claim_line((const char *)cells); /* it then comes ready for the next sum's write */
    }
    board->left[other] = board->round - 1;
    term += *value;
    *value = LC_SAME_NAN(term);
    return COMM_OK;
}

static __attribute__((noinline)) int sum_in_slots(lc_board_t *board, double *value)
{
    lc_record_t records[LC_RECORD_RANKS];
    COMM_TRY(exchange(board, value, sizeof *value, records));

    /* NOLINTBEGIN(clang-analyzer-core.*): a board has two members or more, and each has a record */
    double sums[LC_RECORD_RANKS];
    int count = board->count;
    sums[0] = *(const double *)records[0].data + *(const double *)records[1].data;
    for (int i = 2; i < count; i++)
        sums[i] = *(const double *)records[i].data;
    for (int i = 2; i + 1 < count; i += 2)
        sums[i] += sums[i + 1];
    for (int span = 2; span < count; span *= 2)
        for (int i = 0; i + span < count; i += 2 * span)
            sums[i] += sums[i + span];
    /* NOLINTEND(clang-analyzer-core.*) */
    *value = LC_SAME_NAN(sums[0]);
    return COMM_OK;
}

int lc_board_sum(lc_board_t *board, const char *call, double *value)
{
    board->call = call;
    board->signature = signature_of(COMM_ALLREDUCE, COMM_DOUBLE, COMM_SUM, sizeof *value);
    return board->count == 2 ? sum_in_pair(board, value) : sum_in_slots(board, value);
}
