/* The layout of a shared-memory collective's slots, and the steps of one round: claim a slot, publish it, acknowledge
 * the previous round, and read the other members' slots. */
#ifndef LC_SHM_ROUND_H
#define LC_SHM_ROUND_H

#include "base/futex.h"
#include "base/peer_copy.h"
#include "collective/schedule/shm_collective.h"
#include "core/family.h"
#include "core/shared.h"
#include "core/wait.h"

#include <limits.h>
#include <string.h>

enum {
    SLOTS = 8,
    APART = LC_LINE_PAIR_BYTES, /* the distance between things that different cores write */
    INLINE_BYTES = 48,          /* this much data shares the cache line of its slot's stamp */
    CELL_BYTES = 24,            /* see shm_short.c */
    LENGTH_BITS = 16,
    EVERYONE = -1
};

/* What each member's part of the shared block begins with. Its slots follow. */
typedef struct {
    _Atomic uint64_t acknowledged;                   /* the member has finished reading all rounds up to this one */
    atomic_uint awaits_post, awaits_acknowledgement; /* futex words; see wake */
} member_header_t;

typedef struct {
    _Atomic uint64_t stamp; /* round << LENGTH_BITS | length of the data */
    uint64_t signature;     /* a hash of the operation, so that members that are in different calls find out */
    char inline_data[INLINE_BYTES];
} slot_t;

struct lc_shm_collective {
    comm_t *comm;
    const int *ranks;
    int count, me;
    char *shared; /* a header and slots for each member, then one cache line for a pair of members */
    size_t capacity, slot_stride, member_stride;

    uint64_t round;
    uint64_t signature;
    const char *call;
    int first_read, last_read; /* the range of members that were read since the last acknowledgement */
    struct {
        uint64_t round;
        int reader;
    } posted[SLOTS]; /* what each of this member's slots was last used for */
    lc_store_policies_t policies;
    const char **parts;
    char *scratch;

    lc_member_t *partner; /* this and the next two lines are used only if there are two members */
    struct cell *own_cell, *partners_cell;
    uint64_t from_cell[CELL_BYTES / sizeof(uint64_t)];

    uint64_t finished[]; /* by member: a round that it is known to have finished reading */
};

static inline int rank_of(const lc_shm_collective_t *shm, int member)
{
    return shm->ranks ? shm->ranks[member] : member;
}

static inline member_header_t *header_of(const lc_shm_collective_t *shm, int member)
{
    return (void *)(shm->shared + (size_t)member * shm->member_stride);
}

static inline slot_t *slot_of(const lc_shm_collective_t *shm, int member)
{
    return (void *)((char *)header_of(shm, member) + APART + shm->round % SLOTS * shm->slot_stride);
}

static inline char *data_in(slot_t *slot, size_t bytes)
{
    return bytes <= INLINE_BYTES ? slot->inline_data : (char *)slot + APART;
}

/* Whether waiting members share futex words. On a large host, all who wait for the same member sleep on one of that
 * member's words, so that one system call wakes them. On a small host each sleeps on its own, where an arriving message
 * wakes it too. */
static inline bool shares_futexes(const lc_shm_collective_t *shm)
{
    return shm->count > LC_SMALL_HOST;
}

/* Wakes members `first` to `last`, if they sleep waiting for the news that this member's `word` stands for. */
static inline void wake(const lc_shm_collective_t *shm, atomic_uint *word, int first, int last)
{
    if (shares_futexes(shm)) {
        lc_note_activity(shm->comm);
        lc_wake_all(word);
        return;
    }
    for (int member = first; member <= last; member++)
        if (member != shm->me)
            lc_shared_wake(shm->comm, rank_of(shm, member));
}

/* Waits until one of the member's counters reaches `at_least`. `word` is its futex word for that counter. */
static inline int await(lc_shm_collective_t *shm, int member, _Atomic uint64_t *counter, atomic_uint *word,
                        uint64_t at_least, uint64_t *value)
{
    lc_waiter_t waiter = lc_waiter(shm->comm, shm->call);
    waiter.rank = rank_of(shm, member);
    waiter.wake_word = shares_futexes(shm) ? word : NULL;
    while ((*value = atomic_load_explicit(counter, memory_order_acquire)) < at_least)
        COMM_TRY(lc_wait_step(&waiter));
    return COMM_OK;
}

/* Waits until the last readers of this round's slot are done with it. Having read a member's later post also proves
 * that it is done, so where all members read one another, no acknowledgement ever has to be fetched. */
static inline int claim(lc_shm_collective_t *shm)
{
    uint64_t round = shm->posted[shm->round % SLOTS].round;
    int reader = shm->posted[shm->round % SLOTS].reader;
    int last = reader == EVERYONE ? shm->count - 1 : reader;
    for (int member = reader == EVERYONE ? 0 : reader; member <= last; member++)
        if (shm->finished[member] < round && member != shm->me)
            COMM_TRY(await(shm, member, &header_of(shm, member)->acknowledged,
                           &header_of(shm, member)->awaits_acknowledgement, round, &shm->finished[member]));
    return COMM_OK;
}

static inline void publish(lc_shm_collective_t *shm, slot_t *slot, size_t bytes, int reader)
{
    slot->signature = shm->signature;
    atomic_store_explicit(&slot->stamp, shm->round << LENGTH_BITS | bytes, memory_order_release);
    shm->posted[shm->round % SLOTS].round = shm->round;
    shm->posted[shm->round % SLOTS].reader = reader;
    wake(shm, &header_of(shm, shm->me)->awaits_post, reader == EVERYONE ? 0 : reader,
         reader == EVERYONE ? shm->count - 1 : reader);
}

static inline void write_data(lc_shm_collective_t *shm, char *to, const void *from, size_t bytes)
{
    if (bytes > INLINE_BYTES)
        lc_copy_to_peer(lc_store_policy_for(&shm->policies, lc_caches_of(shm->comm), bytes), to, from, bytes);
    else if (bytes)
        memcpy(to, from, bytes);
}

static inline int post(lc_shm_collective_t *shm, const void *data, size_t bytes, int reader)
{
    COMM_TRY(claim(shm));
    slot_t *slot = slot_of(shm, shm->me);
    write_data(shm, data_in(slot, bytes), data, bytes);
    publish(shm, slot, bytes, reader);
    return COMM_OK;
}

/* Lets the other members reuse the slots that this one read in earlier rounds. It comes after a round's post where it
 * can, since the post is what they are waiting for. */
static inline void acknowledge(lc_shm_collective_t *shm)
{
    atomic_store_explicit(&header_of(shm, shm->me)->acknowledged, shm->round - 1, memory_order_release);
    wake(shm, &header_of(shm, shm->me)->awaits_acknowledgement, shm->first_read, shm->last_read);
    shm->first_read = INT_MAX;
    shm->last_read = -1;
}

/* Waits for what `member` posts in this round. */
static inline int read_slot(lc_shm_collective_t *shm, int member, lc_contribution_t *posted)
{
    slot_t *slot = slot_of(shm, member);
    uint64_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    if (stamp < shm->round << LENGTH_BITS)
        COMM_TRY(
            await(shm, member, &slot->stamp, &header_of(shm, member)->awaits_post, shm->round << LENGTH_BITS, &stamp));
    if (stamp >> LENGTH_BITS != shm->round || slot->signature != shm->signature)
        return lc_fail(shm->comm, COMM_ERR_MISMATCH, shm->call,
                       "rank %d is in another collective, or passed other arguments; COMM_VERIFY=1 names both",
                       rank_of(shm, member));
    shm->finished[member] = shm->round - 1;
    shm->first_read = member < shm->first_read ? member : shm->first_read;
    shm->last_read = member > shm->last_read ? member : shm->last_read;
    posted->bytes = stamp & ((1U << LENGTH_BITS) - 1);
    posted->data = data_in(slot, posted->bytes);
    return COMM_OK;
}

static inline uint64_t signature_of(comm_collective_kind_t kind, comm_type_t type, comm_op_t op, size_t largest)
{
    return (uint64_t)largest << 12 | (uint64_t)type << 8 | (uint64_t)op << 4 | (uint64_t)kind;
}

/* Half of the cache line through which two members swap short data: see shm_short.c. */
typedef struct cell {
    _Atomic uint64_t stamp; /* round << LENGTH_BITS | a code for the kind and length of the data */
    char data[CELL_BYTES];
} cell_t;

#endif
