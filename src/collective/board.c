#include "collective/board.h"

#include "core/engine.h"
#include "core/shared.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = 8,
    APART = 128,           /* cores fetch lines in pairs */
    FEW_MEMBERS = 4,       /* get larger slots, through which long arrays stream */
    LARGE_SLOT = 16 << 10, /* less than 1 << LENGTH_BITS */
    MOST_ROUNDS = 4, /* with over two members, longer operations do better as messages, which aren't in lockstep */
    FAN_IN = 8,      /* of the tree on hosts where not everyone reads everyone; a power of two */
    LENGTH_BITS = 16,
    EVERYONE = -1
};

typedef struct {
    _Atomic uint64_t stamp; /* the round, then the record's length */
    uint64_t signature;     /* of the operation */
    char short_record[LC_RECORD_LINE_BYTES];
} slot_t;

/* Two members sum in one cache line, which then carries one's term there and the other's back. Each has two cells. */
typedef struct {
    _Atomic uint64_t round;
    double term;
} pair_cell_t;

struct lc_board {
    comm_t *comm;
    const int *ranks;
    int count, me;
    char *shared; /* per member: the last round that it has left, then its slots; last, a pair's line */
    size_t capacity, slot_stride, member_stride;

    uint64_t round;
    unsigned pair_sums;
    uint64_t signature;
    const char *call;
    int first_read, last_read; /* the members whose records were read since the last acknowledgement */
    struct {
        uint64_t round;
        int reader;
    } posted[SLOTS];
    lc_push_habits_t habits;
    const char **parts;
    char *scratch;
    uint64_t left[]; /* by member: a round that it is known to have left */
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

lc_board_t *lc_board_create(comm_t *comm, const int *ranks, int count, int me)
{
    lc_board_t *board = calloc(1, sizeof *board + (size_t)count * sizeof *board->left);
    if (!board)
        return NULL;
    board->comm = comm;
    board->ranks = ranks;
    board->count = count;
    board->me = me;
    board->first_read = INT_MAX;
    board->last_read = -1;
    board->capacity = count <= FEW_MEMBERS ? LARGE_SLOT : LC_RECORD_BYTES;
    board->slot_stride = APART + board->capacity;
    board->member_stride = APART + SLOTS * board->slot_stride;

    /* One array more than a tree needs holds a partial result. */
    size_t arrays = 1 + (size_t)lc_combine_scratch(&(lc_reducer_t){.op = COMM_USER_OP}, count);
    board->scratch = malloc(arrays * board->capacity);
    board->parts = calloc((size_t)count, sizeof *board->parts);
    if (board->scratch && board->parts)
        return board;
    lc_board_destroy(board);
    return NULL;
}

size_t lc_board_shared_bytes(const lc_board_t *board)
{
    return (size_t)board->count * board->member_stride + APART;
}

void lc_board_place(lc_board_t *board, void *shared)
{
    board->shared = shared;
}

void lc_board_destroy(lc_board_t *board)
{
    if (!board)
        return;
    if (board->shared)
        lc_shared_release(board->comm, board->shared);
    free((void *)board->parts);
    free(board->scratch);
    free(board);
}

static inline int rank_of(const lc_board_t *board, int member)
{
    return board->ranks ? board->ranks[member] : member;
}

static inline _Atomic uint64_t *acknowledgement_of(const lc_board_t *board, int member)
{
    return (void *)(board->shared + (size_t)member * board->member_stride);
}

static inline slot_t *slot_of(const lc_board_t *board, int member)
{
    return (void *)((char *)acknowledgement_of(board, member) + APART + board->round % SLOTS * board->slot_stride);
}

static inline char *record_in(slot_t *slot, size_t bytes)
{
    return bytes <= LC_RECORD_LINE_BYTES ? slot->short_record : (char *)slot + APART;
}

static inline void wake(const lc_board_t *board, int first, int last)
{
    for (int member = first; member <= last; member++)
        if (member != board->me)
            lc_shared_wake(board->comm, rank_of(board, member));
}

static int await(lc_board_t *board, int member, _Atomic uint64_t *counter, uint64_t at_least, uint64_t *value)
{
    lc_waiter_t waiter = lc_waiter(board->comm, board->call);
    waiter.rank = rank_of(board, member);
    while ((*value = atomic_load_explicit(counter, memory_order_acquire)) < at_least)
        COMM_TRY(lc_wait_step(&waiter));
    return COMM_OK;
}

/* Waits until this round's slot may be written. A member that has posted since is known to have left, so where all
 * read all, no acknowledgement is ever fetched. */
static inline int claim(lc_board_t *board)
{
    uint64_t round = board->posted[board->round % SLOTS].round;
    int reader = board->posted[board->round % SLOTS].reader;
    int last = reader == EVERYONE ? board->count - 1 : reader;
    for (int member = reader == EVERYONE ? 0 : reader; member <= last; member++)
        if (board->left[member] < round && member != board->me)
            COMM_TRY(await(board, member, acknowledgement_of(board, member), round, &board->left[member]));
    return COMM_OK;
}

static inline void publish(lc_board_t *board, slot_t *slot, size_t bytes, int reader)
{
    slot->signature = board->signature;
    atomic_store_explicit(&slot->stamp, board->round << LENGTH_BITS | bytes, memory_order_release);
    board->posted[board->round % SLOTS].round = board->round;
    board->posted[board->round % SLOTS].reader = reader;
    wake(board, reader == EVERYONE ? 0 : reader, reader == EVERYONE ? board->count - 1 : reader);
}

static inline void write_record(lc_board_t *board, char *to, const void *from, size_t bytes)
{
    if (bytes > LC_RECORD_LINE_BYTES)
        lc_push(lc_habit_for(&board->habits, &board->comm->engine->caches, bytes), to, from, bytes);
    else if (bytes)
        memcpy(to, from, bytes);
}

static inline int post(lc_board_t *board, const void *data, size_t bytes, int reader)
{
    COMM_TRY(claim(board));
    slot_t *slot = slot_of(board, board->me);
    write_record(board, record_in(slot, bytes), data, bytes);
    publish(board, slot, bytes, reader);
    return COMM_OK;
}

/* Gives up the previous round's records. Every round does so, after its post, which others wait for. */
static inline void acknowledge(lc_board_t *board)
{
    atomic_store_explicit(acknowledgement_of(board, board->me), board->round - 1, memory_order_release);
    wake(board, board->first_read, board->last_read);
    board->first_read = INT_MAX;
    board->last_read = -1;
}

static inline int read_record(lc_board_t *board, int member, lc_record_t *record)
{
    slot_t *slot = slot_of(board, member);
    uint64_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    if (stamp < board->round << LENGTH_BITS)
        COMM_TRY(await(board, member, &slot->stamp, board->round << LENGTH_BITS, &stamp));
    if (stamp >> LENGTH_BITS != board->round || slot->signature != board->signature)
        return lc_fail(board->comm, COMM_ERR_MISMATCH, board->call,
                       "rank %d is in another collective, or passed other arguments; COMM_VERIFY=1 names both",
                       rank_of(board, member));
    board->left[member] = board->round - 1;
    board->first_read = member < board->first_read ? member : board->first_read;
    board->last_read = member > board->last_read ? member : board->last_read;
    record->bytes = stamp & ((1U << LENGTH_BITS) - 1);
    record->data = record_in(slot, record->bytes);
    return COMM_OK;
}

static inline uint64_t signature_of(comm_collective_kind_t kind, comm_type_t type, comm_op_t op, size_t largest)
{
    return (uint64_t)largest << 12 | (uint64_t)type << 8 | (uint64_t)op << 4 | (uint64_t)kind;
}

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
static int await_term(lc_board_t *board, const pair_cell_t *cells, double mine, double *term)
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
    wake(board, other, other);
    double term = 0;
    for (unsigned polls = board->comm->engine->spins / 16; !take_term(cells[other], board->round, &term); polls--) {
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

int lc_board_sum(lc_board_t *board, const char *call, double *value)
{
    lc_record_t records[LC_RECORD_RANKS];
    board->call = call;
    board->signature = signature_of(COMM_ALLREDUCE, COMM_DOUBLE, COMM_SUM, sizeof *value);
    if (board->count == 2)
        return sum_in_pair(board, value);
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

/* The part of every block that one round moves. */
typedef struct {
    size_t offset, bytes;
} piece_t;

static inline lc_blocks_t cut(lc_blocks_t block, piece_t piece)
{
    size_t offset = least(piece.offset, block.unit);
    return (lc_blocks_t){.base = block.base + offset, .unit = least(piece.bytes, block.unit - offset)};
}

/* Where each member gets a block of its own, a record has a piece for every member but its writer. */
static inline size_t place_in_record(int reader, int writer, piece_t piece)
{
    return (size_t)(reader - (reader > writer)) * piece.bytes;
}

static inline int post_piece(lc_board_t *board, const lc_operation_t *operation, piece_t piece)
{
    if (!lc_sends_blocks(operation->kind)) {
        lc_blocks_t mine = cut(operation->send, piece);
        return post(board, mine.base, mine.unit, lc_flows_to_root(operation->kind) ? operation->root : EVERYONE);
    }
    COMM_TRY(claim(board));
    slot_t *slot = slot_of(board, board->me);
    size_t bytes = (size_t)(board->count - 1) * piece.bytes;
    for (int member = 0; member < board->count; member++) {
        lc_blocks_t theirs = cut(lc_block_for(operation, member), piece);
        if (member != board->me)
            write_record(board, record_in(slot, bytes) + place_in_record(member, board->me, piece), theirs.base,
                         theirs.unit);
    }
    publish(board, slot, bytes, EVERYONE);
    return COMM_OK;
}

/* Copies the piece that `member` has for this one, or notes where it lies for combining. */
static inline int take_piece(lc_board_t *board, const lc_operation_t *operation, piece_t piece, int member)
{
    const char *from = NULL;
    if (member == board->me) {
        from = cut(lc_block_for(operation, member), piece).base;
    } else {
        lc_record_t record;
        COMM_TRY(read_record(board, member, &record));
        from = record.data;
        from += lc_sends_blocks(operation->kind) ? place_in_record(board->me, member, piece) : 0;
    }
    board->parts[member] = from;
    lc_blocks_t to = cut(lc_block_from(operation, member), piece);
    if (!operation->reducer && to.unit && to.base != from)
        memcpy(to.base, from, to.unit);
    return COMM_OK;
}

static inline int run_round(lc_board_t *board, const lc_operation_t *operation, piece_t piece)
{
    bool is_root = board->me == operation->root;
    board->round++;
    if (lc_flows_to_root(operation->kind) ? !is_root : lc_sends(operation, board->me))
        COMM_TRY(post_piece(board, operation, piece));
    acknowledge(board);
    if (lc_flows_from_root(operation->kind))
        return take_piece(board, operation, piece, operation->root);
    if (!lc_receives(operation, board->me))
        return COMM_OK;

    /* This member's own piece comes first, while the others' are on their way. */
    for (int i = 0, member = board->me; i < board->count; i++, member = member + 1 < board->count ? member + 1 : 0)
        COMM_TRY(take_piece(board, operation, piece, member));
    if (operation->reducer) {
        lc_blocks_t to = cut(operation->recv, piece);
        lc_combine_tree(operation->reducer, to.base, board->parts, board->count, to.unit, board->scratch);
    }
    return COMM_OK;
}

/* Reduces into member 0 in one round: each member combines its children's records and posts the result. */
static int climb_tree(lc_board_t *board, const lc_operation_t *operation, piece_t piece)
{
    const char *partial = cut(operation->send, piece).base;
    size_t bytes = cut(operation->send, piece).unit;
    char *out = board->me == 0 ? cut(operation->recv, piece).base : board->scratch;
    board->round++;
    acknowledge(board);
    for (int span = 1; span < board->count; span *= FAN_IN) {
        int beyond_parent = board->me % (span * FAN_IN);
        if (beyond_parent)
            return post(board, partial, bytes, board->me - beyond_parent);
        int count = 1;
        board->parts[0] = partial;
        for (; count < FAN_IN && board->me + count * span < board->count; count++) {
            lc_record_t record;
            COMM_TRY(read_record(board, board->me + count * span, &record));
            board->parts[count] = record.data;
        }
        lc_combine_tree(operation->reducer, out, board->parts, count, bytes, board->scratch + board->capacity);
        partial = out;
    }
    return COMM_OK;
}

static int run_wide_round(lc_board_t *board, const lc_operation_t *operation, piece_t piece)
{
    COMM_TRY(climb_tree(board, operation, piece));
    if (operation->kind == COMM_REDUCE)
        return COMM_OK;
    lc_operation_t result =
        lc_uniform(COMM_BROADCAST, operation->recv.base, operation->recv.base, operation->largest, 0);
    return run_round(board, &result, piece);
}

/* How much of each block fits in one round; 0 if not even an element does. */
static size_t piece_bytes(const lc_board_t *board, const lc_operation_t *operation)
{
    size_t shares = lc_sends_blocks(operation->kind) ? (size_t)board->count - 1 : 1;
    if (operation->largest <= board->capacity && operation->largest * shares <= board->capacity)
        return operation->largest;
    size_t grain = operation->reducer ? operation->reducer->element_bytes : 1;
    return board->capacity / shares / grain * grain;
}

bool lc_board_suits(const lc_board_t *board, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind;
    if (lc_sizes_are_private(kind) || kind == COMM_SENDRECV)
        return false;
    if (board->count > LC_RECORD_RANKS &&
        (kind == COMM_ALLGATHER || kind == COMM_ALLTOALL || kind == COMM_REDUCE_SCATTER))
        return false;
    size_t piece = piece_bytes(board, operation);
    /* Blocks at given offsets may overlap, and one round's result in place would spoil what the next one sends. */
    if (kind == COMM_REDUCE_SCATTER && operation->send.counts)
        return operation->largest <= piece;
    bool streams = board->count == 2 || kind == COMM_BROADCAST;
    return operation->largest <= MOST_ROUNDS * piece || (streams && piece > 0);
}

int lc_board_run(lc_board_t *board, const char *call, const lc_operation_t *operation)
{
    const lc_reducer_t *reducer = operation->reducer;
    comm_collective_kind_t kind = operation->kind;
    board->call = call;
    board->signature =
        signature_of(kind, reducer ? reducer->type : COMM_BYTE, reducer ? reducer->op : COMM_SUM, operation->largest);
    bool as_tree = board->count > LC_RECORD_RANKS &&
                   (kind == COMM_BARRIER || kind == COMM_ALLREDUCE || (kind == COMM_REDUCE && operation->root == 0));
    piece_t piece = {0, piece_bytes(board, operation)};
    do {
        COMM_TRY(as_tree ? run_wide_round(board, operation, piece) : run_round(board, operation, piece));
        piece.offset += piece.bytes;
    } while (piece.offset < operation->largest);
    return COMM_OK;
}
