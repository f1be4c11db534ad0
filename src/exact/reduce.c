/* Exact sums across ranks. A sum travels packed: one head word that describes it, and then only the 32-bit digits that
 * it uses, which are typically three to five of the 68. */
#include "collective/state.h"
#include "core/progress_thread.h"
#include "exact/limbs.h"

#include <stddef.h>

#define NAME "exact allreduce"

enum {
    MAX_SUMS = INT32_MAX,
    MOST_WORDS = 1 + COMM_EXACT_LIMBS, /* the most words that one packed sum can take */
    SLOT_WORDS = LC_SLOT_BYTES / sizeof(int32_t)
};

/* From its lowest bit up, a head word holds the sum's flags, the index of the limb of its first digit, and its number
 * of digits. FIELD is the mask for each of the last two. */
enum { FIRST_SHIFT = LC_EXACT_FLAG_BITS, DIGITS_SHIFT = FIRST_SHIFT + 7, HEAD_BITS = DIGITS_SHIFT + 7, FIELD = 127 };

static int check_sums(const comm_t *comm, const char *call, const comm_exact_t *sums, size_t count)
{
    if (!sums && count > 0)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "sums is NULL, but count is %zu", count);
    if (count > MAX_SUMS)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is %zu, and the limit is %d", count, MAX_SUMS);
    return COMM_OK;
}

static inline int check_cleared(const comm_t *comm, const char *call, const comm_exact_t *sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        COMM_TRY(lc_exact_check(comm, call, "one of the sums", &sums[i]));
    return COMM_OK;
}

/* Packs one sum into at most MOST_WORDS words from `head` on, and returns a pointer just past them. It propagates the
 * carries as lc_exact_balance does, so that each digit fits a word. */
static inline int32_t *pack_sum(int32_t *head, const comm_exact_t *sum)
{
    int32_t flags = (int32_t)sum->flags & ((1 << LC_EXACT_FLAG_BITS) - 1), *word = head + 1;
    int64_t first = COMM_EXACT_LIMBS - sum->depth, end = sum->end, carry = 0;
    while (first < end && sum->limbs[first] == 0)
        first++;
    for (int64_t limb = first; limb < end; limb++) {
        int64_t value = sum->limbs[limb] + carry;
        *word++ = (int32_t)value;
        carry = (value - INT32_MIN) >> LC_EXACT_DIGIT_BITS;
    }
    if (carry != 0 && end == COMM_EXACT_LIMBS)
        flags |= carry > 0 ? LC_EXACT_PLUS_INFINITY : LC_EXACT_MINUS_INFINITY;
    else if (carry != 0)
        *word++ = (int32_t)carry;
    while (word > head + 1 && word[-1] == 0)
        word--;
    *head = flags | (int32_t)first << FIRST_SHIFT | (int32_t)(word - head - 1) << DIGITS_SHIFT;
    return word;
}

/* Adds the packed sum at `word` to an accumulator, and returns a pointer just past that packed sum. */
static inline const int32_t *add_packed_sum(comm_exact_t *sum, const int32_t *word)
{
    int64_t head = *word++, first = head >> FIRST_SHIFT & FIELD, digits = head >> DIGITS_SHIFT & FIELD;
    sum->flags |= head & ((1 << LC_EXACT_FLAG_BITS) - 1);
    if (digits == 0)
        return word;
    for (int64_t i = 0; i < digits; i++)
        sum->limbs[first + i] += word[i];
    lc_exact_widen(sum, first, first + digits);
    lc_exact_add_load(sum, 1);
    return word + digits;
}

/* Empties an accumulator that is known to be valid, by zeroing only the limbs in use. */
static inline void empty(comm_exact_t *sum)
{
    for (int limb = lc_exact_begin(sum); limb < sum->end; limb++)
        sum->limbs[limb] = 0;
    sum->flags = sum->load = sum->end = sum->depth = 0;
}

/* The packed form of all the sums of one reduction. */
typedef struct {
    uint64_t bytes; /* the total size, including this header */
    /* The number of sums. It is UNEQUAL_COUNTS if ranks gave different counts, and `words` is then empty. */
    int32_t count;
    int32_t words[];
} packed_t;

enum { UNEQUAL_COUNTS = -1, HEADER_BYTES = offsetof(packed_t, words) };

static void set_end(packed_t *packed, const int32_t *end)
{
    packed->bytes = (uint64_t)((const char *)end - (const char *)packed);
}

static int pack(const comm_t *comm, const char *call, const void *objects, size_t count, void *into)
{
    const comm_exact_t *sums = objects;
    packed_t *packed = into;
    COMM_TRY(check_cleared(comm, call, sums, count));
    int32_t *word = packed->words;
    for (size_t i = 0; i < count; i++)
        word = pack_sum(word, &sums[i]);
    packed->count = (int32_t)count;
    set_end(packed, word);
    return COMM_OK;
}

static void merge(void *into, const void *from, size_t one, void *unused)
{
    (void)one, (void)unused;
    packed_t *left = into;
    const packed_t *right = from;
    int32_t *out = left->words;
    left->count = left->count == right->count ? left->count : UNEQUAL_COUNTS;
    if (left->count > 0) {
        /* The merged sums may be longer than the old ones. So the old ones first move to the end of the buffer, where
         * writing from the front never overtakes them. */
        size_t words = (left->bytes - HEADER_BYTES) / sizeof *out;
        const int32_t *mine = memmove(out + (size_t)left->count * MOST_WORDS - words, out, words * sizeof *out);
        const int32_t *theirs = right->words;
        comm_exact_t sum;
        comm_exact_clear(&sum);
        for (int32_t i = 0; i < left->count; i++) {
            mine = add_packed_sum(&sum, mine);
            theirs = add_packed_sum(&sum, theirs);
            out = pack_sum(out, &sum);
            empty(&sum);
        }
    }
    set_end(left, out);
}

static int unpack(const comm_t *comm, const char *call, const void *from, size_t count, void *objects)
{
    comm_exact_t *sums = objects;
    const packed_t *packed = from;
    if (packed->count != (int32_t)count)
        return lc_fail(comm, COMM_ERR_MISMATCH, call, "count is %zu here, and must be the same on all ranks", count);
    const int32_t *word = packed->words;
    for (size_t i = 0; i < count; i++) {
        comm_exact_clear(&sums[i]);
        word = add_packed_sum(&sums[i], word);
    }
    return COMM_OK;
}

/* `header_bytes` and `most_bytes` are multiples of 8, so that buffers which follow one another are aligned. */
static const lc_packing_t packing = {.name = NAME,
                                     .header_bytes = sizeof(packed_t),
                                     .most_bytes = (MOST_WORDS + MOST_WORDS % 2) * sizeof(int32_t),
                                     .pack = pack,
                                     .merge = merge,
                                     .unpack = unpack};

/* Packs the sums for a communicator of a few ranks on one host (lc_is_small_host), where each rank adds the others'
 * digits straight from shared memory. Returns the number of words used. To keep a single sum short there is no header:
 * `count` goes in the spare high bits of the first head word. If the sums don't fit in a slot of shared memory, the
 * result is the single word -count. `words` must have room for a slot and one more packed sum. */
static inline size_t pack_for_host(int32_t *words, const comm_exact_t *sums, size_t count)
{
    int32_t *word = words;
    words[0] = 0;
    for (size_t i = 0; i < count; i++) {
        word = pack_sum(word, &sums[i]);
        if (word > words + SLOT_WORDS) {
            words[0] = -(int32_t)count;
            return 1;
        }
    }
    words[0] |= (int32_t)count << HEAD_BITS;
    return count ? (size_t)(word - words) : 1;
}

/* The slow path on a small host. It fails if some rank's `count` differs from this rank's. Otherwise some rank's sums
 * didn't fit in a slot of shared memory, and it reduces the sums with the general allreduce. */
static __attribute__((noinline)) int reduce_after_all(comm_t *comm, const char *call, comm_exact_t *sums, size_t count,
                                                      const lc_contribution_t *all)
{
    for (int rank = 0; rank < comm->size; rank++) {
        int32_t word = *(const int32_t *)all[rank].data, theirs = word < 0 ? -word : word >> HEAD_BITS;
        if ((size_t)theirs != count)
            return lc_fail(comm, COMM_ERR_MISMATCH, call, "count is %zu here and %d on rank %d", count, theirs, rank);
    }
    return lc_allreduce_packed(comm, call, &packing, sums, count);
}

static int add_contributions(comm_t *comm, const char *call, comm_exact_t *sums, size_t count,
                             const lc_contribution_t *all)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (*(const int32_t *)all[rank].data >> HEAD_BITS != (int32_t)count)
            return reduce_after_all(comm, call, sums, count, all);
    for (int other = 0; other < comm->size - 1; other++) {
        const int32_t *word = all[other + (other >= comm->rank)].data;
        for (size_t i = 0; i < count; i++)
            word = add_packed_sum(&sums[i], word);
    }
    return COMM_OK;
}

static int reduce_on_host(comm_t *comm, const char *call, comm_exact_t *sums, size_t count)
{
    _Alignas(uint64_t) int32_t mine[SLOT_WORDS + MOST_WORDS];
    lc_contribution_t all[LC_SMALL_HOST];
    COMM_TRY(check_cleared(comm, call, sums, count));
    COMM_TRY(lc_exchange_on_host(comm, call, mine, pack_for_host(mine, sums, count) * sizeof *mine, all, NAME));
    return add_contributions(comm, call, sums, count, all);
}

static __attribute__((noinline)) int reduce(comm_t *comm, const char *call, comm_exact_t *sums, size_t count)
{
    LC_ENTER(comm);
    COMM_TRY(check_sums(comm, call, sums, count));
    if (comm->size == 1)
        return check_cleared(comm, call, sums, count);
    return lc_is_small_host(comm) ? reduce_on_host(comm, call, sums, count)
                                  : lc_allreduce_packed(comm, call, &packing, sums, count);
}

/* One sum between two ranks is the case that is most sensitive to latency. Most sums have at most SHORT_DIGITS digits.
 * reduce_in_pair packs such a sum in the format of pack_for_host, but without loops, and padded with zeros to that many
 * digits. */
enum { SHORT_DIGITS = 5, SHORT_BYTES = (1 + SHORT_DIGITS) * sizeof(int32_t) };

static __attribute__((noinline)) int add_other_format(comm_t *comm, const char *call, comm_exact_t *sum,
                                                      lc_contribution_t theirs)
{
    const int32_t own_head = 1 << HEAD_BITS;
    lc_contribution_t all[] = {theirs, theirs};
    all[comm->rank].data = &own_head;
    return add_contributions(comm, call, sum, 1, all);
}

static inline uint64_t word_pair(int64_t first, int64_t second)
{
    const int32_t words[] = {(int32_t)first, (int32_t)second};
    uint64_t pair;
    memcpy(&pair, words, sizeof pair);
    return pair;
}

static inline int reduce_in_pair(comm_t *comm, const char *call, comm_exact_t *sum)
{
    int64_t first = lc_exact_begin(sum), width = sum->end - first, digits[SHORT_DIGITS], carry = 0;
    if (first > COMM_EXACT_LIMBS - SHORT_DIGITS || (uint64_t)width > SHORT_DIGITS)
        return reduce(comm, call, sum, 1);
#pragma GCC unroll 5
    for (int i = 0; i < SHORT_DIGITS; i++) {
        digits[i] = sum->limbs[first + i] + carry;
        carry = (digits[i] - INT32_MIN) >> LC_EXACT_DIGIT_BITS;
    }
    if (carry)
        return reduce(comm, call, sum, 1);
    int64_t head = (sum->flags & ((1 << LC_EXACT_FLAG_BITS) - 1)) | first << FIRST_SHIFT |
                   (width + (width < SHORT_DIGITS)) << DIGITS_SHIFT | 1 << HEAD_BITS;
    lc_contribution_t theirs;
    int status = lc_shm_collective_swap(comm->collectives->shm, call, word_pair(head, digits[0]),
                                        word_pair(digits[1], digits[2]), word_pair(digits[3], digits[4]), &theirs);
    if (status != COMM_OK)
        return lc_fall_out_of_step(comm, status);

    const int32_t *words = theirs.data;
    head = words[0];
    if (theirs.bytes != SHORT_BYTES || head >> HEAD_BITS != 1)
        return add_other_format(comm, call, sum, theirs);
    first = head >> FIRST_SHIFT & FIELD;
#pragma GCC unroll 5
    for (int i = 0; i < SHORT_DIGITS; i++) {
        int64_t limb = sum->limbs[first + i] + words[1 + i];
        /* The asm keeps the compiler from vectorising this loop. A wide load of the limbs would have to wait for the
         * narrower stores that recently wrote them. */
        __asm__("" : "+r"(limb));
        sum->limbs[first + i] = limb;
    }
    sum->flags |= head & ((1 << LC_EXACT_FLAG_BITS) - 1);
    lc_exact_widen(sum, first, first + (head >> DIGITS_SHIFT & FIELD));
    lc_exact_add_load(sum, 1);
    return COMM_OK;
}

int comm_exact_allreduce(comm_t *comm, comm_exact_t *sums, size_t count)
{
    LC_REQUIRE(NULL, __func__, comm);
    bool is_pair = comm->size == 2 && !comm->progress_thread && comm->collectives->shm && !LC_OBSERVING(comm);
    return is_pair && count == 1 && lc_exact_is_sound(sums) ? reduce_in_pair(comm, __func__, sums)
                                                            : reduce(comm, __func__, sums, count);
}

int comm_declare_exact_allreduce(comm_t *comm, comm_exact_t *sums, size_t count, comm_request_t **request)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    if (request)
        *request = NULL;
    int status = request ? check_sums(comm, __func__, sums, count)
                         : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "request is NULL");
    return lc_declare_packed(comm, __func__, status, &packing, sums, count, request);
}
