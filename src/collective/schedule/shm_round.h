/* The board's slots, and the steps of a round on them. */
#ifndef LC_BOARD_PRIVATE_H
#define LC_BOARD_PRIVATE_H

#include "collective/schedule/shm_collective.h"
#include "core/family.h"
#include "core/shared.h"

#include <limits.h>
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

struct lc_board {
    comm_t *comm;
    const int *ranks;
    int count, me;
    char *shared; /* per member: the last round that it has left, then its slots; last, a pair's line */
    size_t capacity, slot_stride, member_stride;

    uint64_t round;
    lc_member_t *partner; /* if there are two members */
    unsigned pair_sums;
    uint64_t signature;
    const char *call;
    int first_read, last_read; /* the members whose records were read since the last acknowledgement */
    struct {
        uint64_t round;
        int reader;
    } posted[SLOTS];
    lc_store_policies_t policies;
    const char **parts;
    char *scratch;
    uint64_t left[]; /* by member: a round that it is known to have left */
};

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

static inline int await(lc_board_t *board, int member, _Atomic uint64_t *counter, uint64_t at_least, uint64_t *value)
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
        lc_copy_to_peer(lc_store_policy_for(&board->policies, lc_caches_of(board->comm), bytes), to, from, bytes);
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

#endif
