#include "collective/schedule/shm_round.h"

#include <stdlib.h>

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
    if (count == 2)
        board->partner = lc_shared_member(comm, rank_of(board, !me));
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
