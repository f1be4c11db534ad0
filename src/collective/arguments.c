/* Compares the ranks' arguments before a collective runs, and finds the largest block where sizes differ by rank. */
#include "base/hash.h"
#include "bootstrap/agree.h"
#include "collective/state.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A signature holds the arguments that must be equal on all ranks, and these are the indices of its fields. A field
 * that doesn't apply to the kind of collective is -1. */
enum { DECLARES, KIND, ROOT, COUNT, TYPE, OP, ELEMENT_BYTES, COUNTS, FIELDS };

typedef struct {
    int64_t fields[FIELDS];
} signature_t;

static signature_t signature_of(const comm_t *comm, const comm_collective_t *what, bool declares)
{
    comm_collective_kind_t kind = what->kind;
    signature_t signature = {{declares, kind, -1, -1, -1, -1, -1, -1}};
    if (kind == COMM_BARRIER || kind == COMM_SENDRECV)
        return signature;
    if (lc_flows_from_root(kind) || lc_flows_to_root(kind))
        signature.fields[ROOT] = what->root;
    if (lc_is_reduction(kind))
        signature.fields[OP] = what->op;
    if (signature.fields[OP] == COMM_USER_OP)
        signature.fields[ELEMENT_BYTES] = (int64_t)what->user.element_bytes;
    else
        signature.fields[TYPE] = what->type;
    if (lc_sizes_are_private(kind))
        return signature;

    const size_t *counts = kind == COMM_ALLGATHERV ? what->recv_counts : what->send_counts;
    uint64_t hash = 0;
    for (int rank = 0; counts && rank < comm->size; rank++)
        hash = lc_hash_value(hash, counts[rank]);
    signature.fields[counts ? COUNTS : COUNT] = counts ? (int64_t)(hash >> 1) : (int64_t)what->count;
    return signature;
}

static void append_signature(char *text, size_t capacity, int rank, const signature_t *signature)
{
    const int64_t *fields = signature->fields;
    lc_append(text, capacity, "rank %d %s %s", rank, fields[DECLARES] ? "declares" : "calls",
              lc_kind_name((comm_collective_kind_t)fields[KIND]));
    if (fields[OP] >= 0)
        lc_append(text, capacity, " (%s)", lc_op_name((comm_op_t)fields[OP]));
    if (fields[COUNT] >= 0)
        lc_append(text, capacity, " of %lld x", (long long)fields[COUNT]);
    if (fields[TYPE] >= 0)
        lc_append(text, capacity, "%s %s", fields[COUNT] >= 0 ? "" : " of", lc_type_name((comm_type_t)fields[TYPE]));
    if (fields[ELEMENT_BYTES] >= 0)
        lc_append(text, capacity, " %lld bytes", (long long)fields[ELEMENT_BYTES]);
    if (fields[COUNTS] >= 0)
        lc_append(text, capacity, " with counts whose checksum is %llx", (unsigned long long)fields[COUNTS]);
    if (fields[ROOT] >= 0)
        lc_append(text, capacity, " with root %lld", (long long)fields[ROOT]);
}

/* Collective. Replaces the error text of lc_agree_on, which gives only the numbers that differ, with one that describes
 * two ranks' differing calls in words. If memory runs out, the text is not replaced. */
static void name_mismatch(comm_t *comm, const char *call, const signature_t *mine)
{
    signature_t *all = calloc((size_t)comm->size, sizeof *all);
    if (lc_agree(comm, call, all ? COMM_OK : COMM_ERR_MISMATCH) == COMM_OK && all &&
        lc_gather_all(comm, call, mine, all, sizeof *mine) == COMM_OK) {
        int other = 1;
        while (other < comm->size && memcmp(&all[other], &all[0], sizeof *all) == 0)
            other++;
        if (other < comm->size) {
            char text[512] = "";
            append_signature(text, sizeof text, 0, &all[0]);
            lc_append(text, sizeof text, ", but ");
            append_signature(text, sizeof text, other, &all[other]);
            lc_set_error(comm, call, "%s", text);
        }
    }
    free(all);
}

int lc_agree_on_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what, bool declares)
{
    static const char *const names[FIELDS] = {"declared", "kind", "root",          "count",
                                              "type",     "op",   "element_bytes", "checksum of counts"};
    signature_t signature = status == COMM_OK ? signature_of(comm, what, declares) : (signature_t){{0}};
    lc_agreed_value_t fields[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        fields[i] = (lc_agreed_value_t){names[i], -1, signature.fields[i]};
    status = lc_agree_on(comm, call, status, fields, FIELDS);
    if (status == COMM_ERR_MISMATCH)
        name_mismatch(comm, call, &signature);
    else if (lc_wait_gave_up(status))
        lc_fall_out_of_step(comm, status);
    return status;
}

typedef struct {
    uint64_t largest, extent;
    /* The sum of the hashes of the blocks sent, less those of the blocks expected. Summed over all ranks, it is 0 if
     * every sender and its receiver agree on their block's size. */
    uint64_t balance;
} sizes_t;

static void merge_sizes(void *left, const void *right, size_t count, void *arg)
{
    (void)arg;
    sizes_t *merged = left;
    const sizes_t *other = right;
    for (size_t i = 0; i < count; i++) {
        merged[i].largest = other[i].largest > merged[i].largest ? other[i].largest : merged[i].largest;
        merged[i].extent = other[i].extent > merged[i].extent ? other[i].extent : merged[i].extent;
        merged[i].balance += other[i].balance;
    }
}

static uint64_t hash_block(int from, int to, size_t bytes)
{
    return lc_hash_value(lc_hash_value(0, (uint64_t)from << 32 | (uint64_t)to), bytes);
}

static sizes_t summarize_own_blocks(const comm_t *comm, const lc_described_t *described)
{
    const lc_operation_t *operation = &described->operation;
    sizes_t sizes = {
        0, described->send_extent > described->recv_extent ? described->send_extent : described->recv_extent, 0};
    for (int rank = 0; rank < comm->size; rank++) {
        if (lc_sends(operation, comm->rank) && lc_receives(operation, rank)) {
            size_t bytes = lc_block_for(operation, rank).unit;
            sizes.largest = bytes > sizes.largest ? bytes : sizes.largest;
            sizes.balance += hash_block(comm->rank, rank, bytes);
        }
        if (lc_receives(operation, comm->rank) && lc_sends(operation, rank))
            sizes.balance -= hash_block(rank, comm->rank, lc_block_from(operation, rank).unit);
    }
    return sizes;
}

static void fold_sizes(void *into, const void *from)
{
    merge_sizes(into, from, 1, NULL);
}

static int reduce_sizes(comm_t *comm, const char *call, sizes_t *sizes)
{
    struct lc_collectives *state = comm->collectives;
    lc_described_t allreduce = {
        .operation = lc_uniform(COMM_ALLREDUCE, state->short_array, state->short_array, sizeof *sizes, 0),
        .reducer = {
            .op = COMM_USER_OP, .element_bytes = sizeof *sizes, .any_order = true, .user.combine = merge_sizes}};
    allreduce.operation.reducer = &allreduce.reducer;
    lc_schedule_t *schedule = &lc_cache_find(&state->cache, &allreduce)->schedule;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): short_array is an array within the state */
    memcpy(state->short_array, sizes, sizeof *sizes);
    COMM_TRY(lc_schedule_run(schedule, call));
    memcpy(sizes, state->short_array, sizeof *sizes);
    return COMM_OK;
}

int lc_agree_on_sizes(comm_t *comm, const char *call, lc_described_t *described, bool declares)
{
    if (!lc_sizes_are_private(described->operation.kind) || comm->host_count == 1)
        return COMM_OK;
    /* A declaration uses lc_fold_all, although the short allreduce of reduce_sizes is faster. Building that allreduce's
     * schedule can run out of memory on one rank alone, and a declaration must fail on all ranks or none. */
    sizes_t sizes = summarize_own_blocks(comm, described), other;
    int status =
        declares ? lc_fold_all(comm, call, &sizes, &other, sizeof sizes, fold_sizes) : reduce_sizes(comm, call, &sizes);
    if (status != COMM_OK)
        return lc_fall_out_of_step(comm, status);

    /* If some sender and its receiver disagree about a size, the largest size is left unknown. Blocks then travel one
     * by one, and the error names the bad one. */
    if (sizes.balance == 0) {
        described->operation.largest = sizes.largest;
        described->operation.fits_int = sizes.extent <= INT_MAX;
    }
    return COMM_OK;
}

int lc_explain_packed(const comm_t *comm, const char *call, size_t count, int status)
{
    if (status == COMM_ERR_MISMATCH || status == COMM_ERR_LENGTH)
        lc_set_error(comm, call, "count is %zu here, and must be the same on all ranks (%s)", count, comm_error());
    return status;
}
