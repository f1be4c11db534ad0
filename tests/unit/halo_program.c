/* The planner alone, with no communicator. */
#include "halo/plan/program.h"

#include <criterion/criterion.h>
#include <stdlib.h>

TestSuite(halo_program, .timeout = 200);

enum { DIMS = 4, MOST_RANKS = 25 };

typedef struct {
    lc_halo_spec_t spec;
    comm_field_t fields[12];
    int cuts[DIMS][MOST_RANKS + 1];
} model_t;

/* Each dimension has `ranks` times `local` sites and `extra` more. */
static void describe(model_t *model, const int *ranks, int local, int extra, comm_schedule_t schedule)
{
    *model = (model_t){
        .spec = {.geometry = {DIMS, .corners = 1}, .fields = model->fields, .field_count = 1, .schedule = schedule}};
    for (int f = 0; f < 12; f++)
        model->fields[f] = COMM_FIELD(.site_bytes = 96, .component_bytes = 96, .batch = 1);
    lc_geometry_t *geometry = &model->spec.geometry;
    for (int d = 0; d < DIMS; d++) {
        for (int c = 0; c <= ranks[d]; c++)
            model->cuts[d][c] = c * local + (c < extra ? c : extra);
        geometry->ranks[d] = ranks[d];
        geometry->cuts[d] = model->cuts[d];
        geometry->depths[d][0] = geometry->depths[d][1] = 1;
        geometry->boundary[d].phase[0] = 1;
    }
}

static lc_program_t build(const model_t *model)
{
    lc_program_t program;
    if (lc_program_build(&model->spec, false, &program) != COMM_OK)
        cr_assert_fail("planning failed");
    return program;
}

static int rank_at(const int *ranks, const int *coords)
{
    return coords[0] + ranks[0] * (coords[1] + ranks[1] * (coords[2] + ranks[2] * coords[3]));
}

/* Each message's description is hashed, added by its sender and taken away by its receiver. */
Test(halo_program, ends_pair_up_on_100000_ranks)
{
    static const int ranks[DIMS] = {10, 20, 20, 25};
    model_t model;
    describe(&model, ranks, 2, 3, COMM_DIRECT);
    model.spec.geometry.boundary[1].shift[0] = 11;
    uint64_t balance = 0, sends = 0;
    for (int rank = 0; rank < 100000; rank++) {
        for (int d = 0, rest = rank; d < DIMS; rest /= ranks[d++])
            model.spec.geometry.coords[d] = rest % ranks[d];
        lc_program_t program = build(&model);
        for (int m = 0; m < program.message_count; m++) {
            const lc_halo_message_t *message = &program.messages[m];
            uint64_t peer = (uint64_t)rank_at(ranks, message->peer), self = (uint64_t)rank;
            uint64_t hash = (message->is_send ? self << 17 | peer : peer << 17 | self) << 13 | message->id;
            hash = (hash * 0x9e3779b97f4a7c15U >> 7) * message->capacity;
            balance += message->is_send ? hash : -hash;
            sends += message->is_send;
        }
        lc_program_free(&program);
    }
    cr_assert_eq(balance, 0);
    cr_assert_gt(sends, 800000, "shifted faces have several owners");
}

static const int three_each[DIMS] = {3, 3, 3, 3};

Test(halo_program, size_follows_boxes_not_sites)
{
    int jobs[2];
    for (int large = 0; large < 2; large++) {
        model_t model;
        describe(&model, three_each, large ? 1000 : 4, 0, COMM_STAGED);
        model.spec.geometry.corners = DIMS;
        model.spec.parity = COMM_ODD;
        lc_program_t program = build(&model);
        jobs[large] = program.list.count;
        lc_program_free(&program);
    }
    cr_assert_eq(jobs[0], jobs[1]);
}

Test(halo_program, schedules_set_the_number_of_messages)
{
    static const struct {
        int ranks[DIMS], corners;
        comm_schedule_t schedule;
        int sends;
    } rows[] = {{{3, 3, 3, 3}, 4, COMM_DIRECT, 80}, {{3, 3, 3, 3}, 2, COMM_DIRECT, 32},
                {{3, 3, 3, 3}, 4, COMM_STAGED, 8},  {{2, 2, 2, 2}, 4, COMM_MERGED, 15},
                {{1, 1, 1, 2}, 4, COMM_MERGED, 1},  {{1, 1, 1, 1}, 4, COMM_DIRECT, 0}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        model_t model;
        describe(&model, rows[i].ranks, 4, 0, rows[i].schedule);
        model.spec.geometry.corners = rows[i].corners;
        model.spec.field_count = 12;
        lc_program_t program = build(&model);
        cr_assert_eq(program.message_count - program.receive_count, rows[i].sends, "row %zu", i);
        lc_program_free(&program);
    }
}

Test(halo_program, a_plain_face_is_one_row_and_no_unpacking)
{
    model_t model;
    describe(&model, three_each, 8, 0, COMM_DIRECT);
    lc_program_t program = build(&model);
    cr_assert_eq(program.list.count, 8);
    for (int m = program.receive_count; m < program.message_count; m++) {
        const lc_section_t *section = &program.sections[program.messages[m].sections.first];
        const lc_job_t *job = &program.list.jobs[section->jobs.first];
        int dim = __builtin_ctz(section->region) / 2;
        cr_assert(job->loops == 1 && job->run == 96 << 3 * dim && job->run * job->extent[0] == 96 << 9);
        cr_assert(program.messages[m].whole == job && (job->extent[0] == 1) == (dim == 3));
    }
    lc_program_free(&program);
}

Test(halo_program, a_halved_time_face_is_one_run)
{
    model_t model;
    describe(&model, three_each, 8, 0, COMM_DIRECT);
    model.fields[0].storage = COMM_EVEN_ODD;
    model.spec.parity = COMM_ODD;
    lc_program_t program = build(&model);
    lc_program_select(&program, COMM_FACE(3, -1));
    int sends = 0;
    for (int m = program.receive_count; m < program.message_count; m++) {
        sends += program.messages[m].bytes != 0;
        cr_assert(!program.messages[m].bytes || (program.messages[m].whole && program.messages[m].bytes == 96 << 8));
    }
    cr_assert_eq(sends, 1);
    lc_program_free(&program);
}

Test(halo_program, too_many_boxes_are_refused)
{
    model_t model;
    lc_program_t program;
    describe(&model, three_each, 1, 0, COMM_MERGED);
    model.spec.geometry.corners = DIMS;
    model.spec.field_count = 12;
    for (int d = 0; d < DIMS; d++)
        model.spec.geometry.depths[d][1] = 1000;
    cr_assert_eq(lc_program_build(&model.spec, false, &program), COMM_ERR_ARGUMENT);
    lc_program_free(&program);
}
