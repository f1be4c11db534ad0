/* What ranks find out about one another's arguments before a collective runs. */
#include "bootstrap/agree.h"
#include "collective/state.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

/* What must be equal on all ranks; -1 where it doesn't apply. */
enum { DECLARES, KIND, ROOT, COUNT, TYPE, OP, ELEMENT_BYTES, COUNTS, TERMS };

typedef struct {
    int64_t terms[TERMS];
} signature_t;

static signature_t signature_of(const comm_t *comm, const comm_collective_t *what, bool declares)
{
    comm_collective_kind_t kind = what->kind;
    signature_t signature = {{declares, kind, -1, -1, -1, -1, -1, -1}};
    if (kind == COMM_BARRIER || kind == COMM_SENDRECV)
        return signature;
    if (lc_flows_from_root(kind) || lc_flows_to_root(kind))
        signature.terms[ROOT] = what->root;
    if (lc_is_reduction(kind))
        signature.terms[OP] = what->op;
    if (signature.terms[OP] == COMM_USER_OP)
        signature.terms[ELEMENT_BYTES] = (int64_t)what->user.element_bytes;
    else
        signature.terms[TYPE] = what->type;
    if (lc_sizes_are_private(kind))
        return signature;

    const size_t *counts = kind == COMM_ALLGATHERV ? what->recv_counts : what->send_counts;
    uint64_t hash = 0;
    for (int rank = 0; counts && rank < comm->size; rank++)
        hash = mix(hash, counts[rank]);
    signature.terms[counts ? COUNTS : COUNT] = counts ? (int64_t)(hash >> 1) : (int64_t)what->count;
    return signature;
}

static void append_signature(char *text, size_t capacity, int rank, const signature_t *signature)
{
    const int64_t *terms = signature->terms;
    lc_append(text, capacity, "rank %d %s %s", rank, terms[DECLARES] ? "declares" : "calls",
              lc_kind_name((comm_collective_kind_t)terms[KIND]));
    if (terms[OP] >= 0)
        lc_append(text, capacity, " (%s)", lc_op_name((comm_op_t)terms[OP]));
    if (terms[COUNT] >= 0)
        lc_append(text, capacity, " of %lld x", (long long)terms[COUNT]);
    if (terms[TYPE] >= 0)
        lc_append(text, capacity, "%s %s", terms[COUNT] >= 0 ? "" : " of", lc_type_name((comm_type_t)terms[TYPE]));
    if (terms[ELEMENT_BYTES] >= 0)
        lc_append(text, capacity, " %lld bytes", (long long)terms[ELEMENT_BYTES]);
    if (terms[COUNTS] >= 0)
        lc_append(text, capacity, " with counts whose checksum is %llx", (unsigned long long)terms[COUNTS]);
    if (terms[ROOT] >= 0)
        lc_append(text, capacity, " with root %lld", (long long)terms[ROOT]);
}

/* Collective. Words the error that lc_agree_on gave in numbers, if there is memory for it. */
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

int lc_match(comm_t *comm, const char *call, int status, const comm_collective_t *what, bool declares)
{
    static const char *const names[TERMS] = {"declared", "kind", "root",          "count",
                                             "type",     "op",   "element_bytes", "checksum of counts"};
    signature_t signature = status == COMM_OK ? signature_of(comm, what, declares) : (signature_t){{0}};
    lc_agreed_value_t terms[TERMS];
    for (int i = 0; i < TERMS; i++)
        terms[i] = (lc_agreed_value_t){names[i], -1, signature.terms[i]};
    status = lc_agree_on(comm, call, status, terms, TERMS);
    if (status == COMM_ERR_MISMATCH)
        name_mismatch(comm, call, &signature);
    else if (status == COMM_ERR_TIMEOUT || status == COMM_ERR_DEADLOCK || status == COMM_ERR_PEER)
        lc_fall_out_of_step(comm, status);
    return status;
}

typedef struct {
    uint64_t largest, extent;
    uint64_t balance; /* hashes of the blocks sent, less those of the blocks expected */
} survey_t;

static void merge_surveys(void *left, const void *right, size_t count, void *arg)
{
    (void)arg;
    survey_t *merged = left;
    const survey_t *other = right;
    for (size_t i = 0; i < count; i++) {
        merged[i].largest = other[i].largest > merged[i].largest ? other[i].largest : merged[i].largest;
        merged[i].extent = other[i].extent > merged[i].extent ? other[i].extent : merged[i].extent;
        merged[i].balance += other[i].balance;
    }
}

static survey_t survey_own_blocks(const comm_t *comm, const lc_described_t *described)
{
    const lc_operation_t *operation = &described->operation;
    uint64_t me = (uint64_t)comm->rank;
    survey_t survey = {
        0, described->send_extent > described->recv_extent ? described->send_extent : described->recv_extent, 0};
    for (int rank = 0; rank < comm->size; rank++) {
        if (lc_sends(operation, comm->rank) && lc_receives(operation, rank)) {
            size_t bytes = lc_block_for(operation, rank).unit;
            survey.largest = bytes > survey.largest ? bytes : survey.largest;
            survey.balance += mix(mix(mix(0, me), (uint64_t)rank), bytes);
        }
        if (lc_receives(operation, comm->rank) && lc_sends(operation, rank))
            survey.balance -= mix(mix(mix(0, (uint64_t)rank), me), lc_block_from(operation, rank).unit);
    }
    return survey;
}

static void merge_survey(void *into, const void *from)
{
    merge_surveys(into, from, 1, NULL);
}

static int reduce_surveys(comm_t *comm, const char *call, survey_t *survey)
{
    static const lc_reducer_t merge = {
        .op = COMM_USER_OP, .element_bytes = sizeof(survey_t), .any_order = true, .user = {.combine = merge_surveys}};
    struct lc_collectives *state = comm->collectives;
    lc_operation_t allreduce = lc_uniform(COMM_ALLREDUCE, survey, survey, sizeof *survey, 0);
    allreduce.reducer = &merge;
    lc_schedule_clear(&state->survey);
    lc_plan(&state->survey, &state->levels, &allreduce);
    return lc_schedule_run(&state->survey, call);
}

int lc_survey(comm_t *comm, const char *call, lc_described_t *described, bool declares)
{
    if (!lc_sizes_are_private(described->operation.kind) || comm->host_count == 1)
        return COMM_OK;
    /* A schedule is faster, but can run out of memory on one rank alone. */
    survey_t survey = survey_own_blocks(comm, described), other;
    int status = declares ? lc_fold_all(comm, call, &survey, &other, sizeof survey, merge_survey)
                          : reduce_surveys(comm, call, &survey);
    if (status != COMM_OK)
        return lc_fall_out_of_step(comm, status);

    /* Where two ends disagree, the sizes stay unknown: blocks then travel one by one, and the bad one is named. */
    if (survey.balance == 0) {
        described->operation.largest = survey.largest;
        described->operation.fits_int = survey.extent <= INT_MAX;
    }
    return COMM_OK;
}
