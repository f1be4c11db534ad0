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
    APART = LC_LINE_PAIR_BYTES, /* data that different cores write is kept this many bytes apart */
    INLINE_BYTES = 48,          /* data up to this size is stored in the same cache line as its slot's stamp */
    CELL_BYTES = 24,            /* the most data that a cell_t holds */
    LENGTH_BITS = 16,           /* this many low bits of a stamp hold the length of the data */
    EVERYONE = -1               /* as the reader of a slot, this stands for all other members */
};

/* The header at the start of each member's part of the shared block. The member's slots follow it. */
typedef struct {
    _Atomic uint64_t acknowledged; /* the member has finished reading all rounds up to this one */
    /* The futex words on which others sleep while they wait for this member to post, or to acknowledge. They are used
     * only on a large host; see shares_futexes. */
    atomic_uint awaits_post, awaits_acknowledgement;
} member_header_t;

typedef struct {
    /* Announces the data, and so is written last. Its value is round << LENGTH_BITS | length of the data. */
    _Atomic uint64_t stamp;
    uint64_t signature; /* a hash of the operation, so that members that are in different calls find out */
    char inline_data[INLINE_BYTES];
} slot_t;

struct lc_shm_collective {
    comm_t *comm;
    const int *ranks;
    int count, me;
    /* The shared block: a header and slots for each member, and then the two cells (see cell_t). */
    char *shared;
    size_t capacity, slot_stride, member_stride;

    uint64_t round;
    uint64_t signature;
    const char *call;
    /* The lowest and the highest member whose slot this one has read since it last acknowledged. */
    int first_read, last_read;
    struct {
        uint64_t round;
        int reader;
    } posted[SLOTS]; /* for each of this member's slots, the round of its last post and who was to read it */
    lc_store_policies_t policies;
    const char **parts;
    char *scratch;

    /* The other member. This field, the two cells and `from_cell` are used only if there are exactly two members. */
    lc_member_t *partner;
    struct cell *own_cell, *partners_cell;
    /* A private copy of the data last read from the partner's cell. */
    uint64_t from_cell[CELL_BYTES / sizeof(uint64_t)];

    uint64_t finished[]; /* for each member, the latest round that it is known to have finished reading */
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

/* Returns whether waiting members share futex words. On a large host, all who wait for the same member sleep on one of
 * that member's words, so that one system call wakes them all. On a small host each member sleeps on its own word, so
 * that an arriving message wakes it too. */
static inline bool shares_futexes(const lc_shm_collective_t *shm)
{
    return shm->count > LC_SMALL_HOST;
}

/* Wakes members `first` to `last`, in case they sleep waiting for this member's post or acknowledgement. `word` is this
 * member's futex word for that event. On a large host, everyone who sleeps on `word` is woken instead. */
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

/* Waits until `counter`, which `member` writes, reaches `at_least`, and stores the last reading in *value. `word` is
 * that member's futex word for the counter. */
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

/* Waits until this member may overwrite its slot for this round, which is once the readers of the slot's previous data
 * are done with it. A reader shows that by acknowledging, or by posting in a later round. So if all members read one
 * another's posts, no acknowledgement ever has to be fetched from another core. */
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

/* Lets the other members reuse the slots that this member read in earlier rounds. Where possible, call it after posting
 * in the current round, since the others are waiting for the post. */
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

/* A cell is one half of the cache line through which two members swap short data; see shm_short.c. */
typedef struct cell {
    _Atomic uint64_t stamp; /* round << LENGTH_BITS | code; the code is the data's length, or SUM_CODE for a sum */
    char data[CELL_BYTES];
} cell_t;

#endif
