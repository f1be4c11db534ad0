/* Exact sums across ranks. Ranks of one host post only the digits in use, often in a single cache line. Elsewhere the
 * accumulators go through an ordinary integer allreduce in place, which between hosts is MPI's own. */
#include "collective/collective.h"
#include "exact/limbs.h"

#include <stdlib.h>

enum { RECORD_WORDS = LC_RECORD_BYTES / sizeof(int32_t), MAX_SUMS = INT32_MAX };

_Static_assert(sizeof(comm_exact_t) == LC_WORDS_PER_SUM * sizeof(int64_t), "one counter per flag replaces the header");

static int check_sums(const comm_t *comm, const char *call, const comm_exact_t *sums, size_t count)
{
    if (!sums && count > 0)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "sums is NULL, but count is %zu", count);
    if (count > MAX_SUMS)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is %zu, and the limit is %d", count, MAX_SUMS);
    return COMM_OK;
}

static int check_cleared(const comm_t *comm, const char *call, const comm_exact_t *sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        COMM_TRY(lc_exact_check(comm, call, "one of the sums", &sums[i]));
    return COMM_OK;
}

/* Makes accumulators into integers that 2^31 ranks can add: carried limbs, and a count for each flag. */
static void to_integers(comm_exact_t *sums, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t counters[LC_EXACT_FLAG_BITS];
        lc_exact_carry(&sums[i]);
        for (int bit = 0; bit < LC_EXACT_FLAG_BITS; bit++)
            counters[bit] = sums[i].flags >> bit & 1;
        memcpy(&sums[i], counters, sizeof counters);
    }
}

static void from_integers(comm_exact_t *sums, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t counters[LC_EXACT_FLAG_BITS];
        memcpy(counters, &sums[i], sizeof counters);
        sums[i].flags = 0;
        for (int bit = 0; bit < LC_EXACT_FLAG_BITS; bit++)
            sums[i].flags |= (int64_t)(counters[bit] != 0) << bit;
        sums[i].depth = sums[i].end = COMM_EXACT_LIMBS;
        lc_exact_carry(&sums[i]);
    }
}

static comm_collective_t integer_allreduce(comm_exact_t *sums, size_t count)
{
    return COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = sums, .recv = sums, .count = count * LC_WORDS_PER_SUM,
                           .type = COMM_INT64, .op = COMM_SUM);
}

static int reduce_integers(comm_t *comm, const char *call, comm_exact_t *sums, size_t count)
{
    comm_collective_t what = integer_allreduce(sums, count);
    to_integers(sums, count);
    int status = lc_collective(comm, call, &what);
    from_integers(sums, count);
    return status;
}

/* A record is the number of sums, then for each a word of three bytes (flags, first limb, number of digits) and its
 * digits. If they don't fit, it is the negated number alone. Returns its length in words. */
static size_t write_record(int32_t *record, comm_exact_t *sums, size_t count)
{
    size_t used = 1;
    for (size_t i = 0; i < count; i++) {
        lc_exact_carry(&sums[i]);
        int begin = lc_exact_begin(&sums[i]), digits = sums[i].end > 0 ? (int)sums[i].end - begin : 0;
        if (used + 1 + (size_t)digits > RECORD_WORDS) {
            record[0] = -(int32_t)count;
            return 1;
        }
        record[used++] = (int32_t)sums[i].flags | begin << 8 | digits << 16;
        for (int digit = 0; digit < digits; digit++)
            record[used++] = (int32_t)sums[i].limbs[begin + digit];
    }
    record[0] = (int32_t)count;
    return used;
}

static void merge_record(comm_exact_t *sums, size_t count, const int32_t *record)
{
    record++;
    for (size_t i = 0; i < count; i++) {
        int32_t head = *record++;
        int begin = head >> 8 & UINT8_MAX, end = begin + (head >> 16);
        sums[i].flags |= head & UINT8_MAX;
        for (int limb = begin; limb < end; limb++)
            sums[i].limbs[limb] += *record++;
        if (begin < end)
            lc_exact_widen(&sums[i], begin, end);
        lc_exact_add_load(&sums[i], 1);
    }
}

static int reduce_records(comm_t *comm, const char *call, comm_exact_t *sums, size_t count)
{
    _Alignas(16) int32_t mine[RECORD_WORDS];
    lc_record_t records[LC_RECORD_RANKS];
    COMM_TRY(lc_exchange_records(comm, call, mine, write_record(mine, sums, count) * sizeof *mine, records));

    bool all_fit = true;
    for (int rank = 0; rank < comm->size; rank++) {
        int32_t theirs = *(const int32_t *)records[rank].data;
        if ((size_t)abs(theirs) != count)
            return lc_fail(comm, COMM_ERR_MISMATCH, call, "count is %zu here and %d on rank %d", count, abs(theirs),
                           rank);
        all_fit = all_fit && theirs >= 0;
    }
    if (!all_fit)
        return reduce_integers(comm, call, sums, count);
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank)
            merge_record(sums, count, records[rank].data);
    return COMM_OK;
}

int comm_exact_allreduce(comm_t *comm, comm_exact_t *sums, size_t count)
{
    LC_REQUIRE(NULL, __func__, comm);
    COMM_TRY(check_sums(comm, __func__, sums, count));
    COMM_TRY(check_cleared(comm, __func__, sums, count));
    if (comm->size == 1)
        return COMM_OK;
    if (lc_can_exchange_records(comm))
        return reduce_records(comm, __func__, sums, count);
    return reduce_integers(comm, __func__, sums, count);
}

typedef struct {
    comm_request_t request;
    comm_request_t *integers;
    comm_exact_t *sums;
    size_t count;
} declared_t;

static int start_declared(comm_request_t *request)
{
    declared_t *declared = (declared_t *)request;
    COMM_TRY(check_cleared(request->handle.comm, "comm_start", declared->sums, declared->count));
    to_integers(declared->sums, declared->count);
    int status = declared->integers->class->start(declared->integers);
    if (status != COMM_OK)
        from_integers(declared->sums, declared->count);
    return status;
}

static bool declared_done(comm_request_t *request)
{
    comm_request_t *integers = ((declared_t *)request)->integers;
    return integers->class->done(integers);
}

static int finish_declared(comm_request_t *request, const char *call)
{
    declared_t *declared = (declared_t *)request;
    int status = declared->integers->class->finish(declared->integers, call);
    from_integers(declared->sums, declared->count);
    return status;
}

static void destroy_declared(comm_request_t *request)
{
    comm_request_t *integers = ((declared_t *)request)->integers;
    integers->class->destroy(integers);
    free(request);
}

static const lc_request_class_t declared_class = {.kind = "exact allreduce",
                                                  .start = start_declared,
                                                  .done = declared_done,
                                                  .finish = finish_declared,
                                                  .destroy = destroy_declared};

int comm_declare_exact_allreduce(comm_t *comm, comm_exact_t *sums, size_t count, comm_request_t **request)
{
    LC_REQUIRE(NULL, __func__, comm);
    if (request)
        *request = NULL;
    declared_t *declared = malloc(sizeof *declared);
    int mine = check_sums(comm, __func__, sums, count);
    if (!request)
        mine = lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "request is NULL");
    else if (!declared)
        mine = lc_out_of_memory(comm, __func__);

    comm_collective_t what = integer_allreduce(sums, mine == COMM_OK ? count : 0);
    comm_request_t *integers = NULL;
    int status = lc_declare_collective(comm, __func__, mine, &what, &integers);
    if (status == COMM_ERR_MISMATCH)
        lc_set_error(comm, __func__, "count is %zu here, and each sum travels as %d x int64 (%s)", count,
                     LC_WORDS_PER_SUM, comm_error());
    if (status != COMM_OK || mine != COMM_OK) {
        free(declared);
        return status;
    }
    *declared = (declared_t){.integers = integers, .sums = sums, .count = count};
    lc_request_init(&declared->request, &declared_class, comm);
    *request = &declared->request;
    return COMM_OK;
}
