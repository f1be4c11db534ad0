/* Turning a plan's programs into tables in device memory. */
#include "halo/cuda/plan.h"

#include <limits.h>
#include <stdlib.h>

enum { POISON_BYTES = 256 };

/* Forking a stream and joining it again takes a few microseconds, in which this much crosses NVLink or PCIe. */
#define LARGE_START ((size_t)512 << 10)

typedef struct {
    const comm_halo_t *halo;
    const lc_program_t *program;
    /* NULL in a first pass, which only counts: */
    lc_device_job_t *jobs;
    uint32_t *job_of_tile;
    lc_flag_t *flags;
    char *poison;
    uint64_t job_count, tile_count, flag_count;
    bool converts;
    uint64_t piece_start; /* the first tile of the latest piece */
} writer_t;

static void locate(const writer_t *writer, int buffer, lc_address_t *address)
{
    const lc_halo_device_t *device = writer->halo->device;
    int parcel = buffer - lc_parcel_buffer(writer->program, 0);
    if (buffer < device->given_count) {
        address->given = buffer;
    } else if (parcel < 0) {
        address->slots[0] = writer->halo->buffers[buffer];
    } else {
        /* A send's count rises after its jobs have run, and a receive's before. */
        const lc_halo_message_t *message = &writer->program->messages[writer->program->parcels[parcel].message];
        const lc_device_link_t *link = &device->links->links[message->lane];
        address->slots[0] = link->slots[message->is_send];
        address->slots[1] = link->slots[!message->is_send];
        address->count = link->flag.count;
        address->offset += (int64_t)writer->program->parcels[parcel].offset;
    }
}

static void add_jobs(writer_t *writer, lc_span_t span, bool poisons)
{
    for (int j = span.first; j < span.first + span.count; j++) {
        const lc_job_t *job = &writer->program->list.jobs[j];
        lc_device_job_t made;
        uint64_t tiles = lc_device_job_init(&made, job, poisons);
        writer->converts |= made.kind != LC_JOB_COPY;
        if (job->opens_piece)
            writer->piece_start = writer->tile_count;
        made.first_tile = (uint32_t)writer->tile_count;
        made.after = (uint32_t)writer->piece_start;
        locate(writer, job->to.buffer, &made.to);
        if (poisons)
            made.from.slots[0] = writer->poison;
        else
            locate(writer, job->from.buffer, &made.from);
        if (writer->jobs) {
            writer->jobs[writer->job_count] = made;
            for (uint64_t t = 0; t < tiles; t++)
                writer->job_of_tile[writer->tile_count + t] = (uint32_t)writer->job_count;
        }
        writer->job_count++;
        writer->tile_count += tiles;
    }
}

static void add_flag(writer_t *writer, const lc_halo_message_t *message)
{
    const lc_device_link_t *link = &writer->halo->device->links->links[message->lane];
    if (!link->direct || message->bytes == 0)
        return;
    if (writer->flags)
        writer->flags[writer->flag_count] = link->flag;
    writer->flag_count++;
}

static lc_span_t span_since(uint64_t first, uint64_t end)
{
    return (lc_span_t){(int)first, (int)(end - first)};
}

/* Fills in a step whose stage and kinds are set. The first stage's direct step also does what needs no message.
 * Returns whether the step is needed. */
static bool write_sends(writer_t *writer, lc_step_t *step)
{
    const lc_program_t *program = writer->program;
    uint64_t first_tile = writer->tile_count, first_flag = writer->flag_count;
    bool posts = false, is_main = step->stage == 0 && step->kinds & LC_DIRECT_LINKS;
    for (int m = 0; m < program->message_count; m++) {
        const lc_halo_message_t *message = &program->messages[m];
        if (!lc_step_posts(step, message, &writer->halo->device->links->links[message->lane]))
            continue;
        add_flag(writer, message);
        posts = true;
        for (int p = message->parcels.first; p < message->parcels.first + message->parcels.count; p++)
            if (message->is_send && lc_is_selected(program, program->parcels[p].region))
                add_jobs(writer, program->parcels[p].jobs, false);
    }
    for (int r = 0; r < program->region_count && is_main; r++) {
        if (!lc_is_selected(program, program->regions[r].faces))
            continue;
        add_jobs(writer, program->regions[r].local, false);
        if (writer->halo->spec.late_ghosts && program == &writer->halo->forward)
            add_jobs(writer, program->regions[r].finish, true);
    }
    step->tiles = span_since(first_tile, writer->tile_count);
    step->tells = span_since(first_flag, writer->flag_count);
    first_flag = writer->flag_count;
    for (int m = 0; m < program->receive_count && program->messages[m].stage < step->stage; m++)
        add_flag(writer, &program->messages[m]);
    step->watches = span_since(first_flag, writer->flag_count);
    return posts || is_main;
}

static void add_sends(writer_t *writer, lc_script_t *script, int stage, unsigned kinds)
{
    lc_step_t step = {.stage = stage, .kinds = kinds};
    if (write_sends(writer, &step))
        script->sends[script->send_count++] = step;
}

/* A copy within the rank runs at the speed of its GPU's memory, and would gain nothing beside another kernel. */
static bool has_large_start(const comm_halo_t *halo, const lc_program_t *program)
{
    size_t bytes = 0;
    for (int m = program->receive_count; m < program->message_count; m++) {
        const lc_device_link_t *link = &halo->device->links->links[program->messages[m].lane];
        if (program->messages[m].stage == 0 && link->spec.rank != halo->comm->rank)
            bytes += program->messages[m].bytes;
    }
    return bytes >= LARGE_START;
}

static void write_script(writer_t *writer, lc_script_t *script)
{
    const lc_program_t *program = writer->program;
    script->send_count = 0;
    if (script->is_large)
        add_sends(writer, script, 0, LC_OTHER_LINKS);
    for (int stage = 0; stage < COMM_MAX_DIMS; stage++)
        add_sends(writer, script, stage, stage == 0 && script->is_large ? LC_DIRECT_LINKS : LC_ALL_LINKS);
    uint64_t first_finish = writer->tile_count;
    for (int r = 0; r < program->region_count; r++) {
        const lc_region_t *region = &program->regions[r];
        uint64_t first_tile = writer->tile_count, first_flag = writer->flag_count;
        if (lc_is_selected(program, region->faces)) {
            add_jobs(writer, region->finish, false);
            for (int p = region->first_arrival; p >= 0; p = program->parcels[p].next_arrival)
                add_flag(writer, &program->messages[program->parcels[p].message]);
        }
        script->regions[r].tiles = span_since(first_tile, writer->tile_count);
        script->regions[r].watches = span_since(first_flag, writer->flag_count);
    }
    uint64_t first_flag = writer->flag_count;
    for (int m = 0; m < program->message_count; m++)
        add_flag(writer, &program->messages[m]);
    script->end.tiles = span_since(first_finish, writer->tile_count);
    script->end.watches = span_since(first_flag, writer->flag_count);
}

static int make_tables(const comm_halo_t *halo, const char *call, lc_script_t *script)
{
    writer_t sizes = {.halo = halo, .program = script->program};
    script->is_large = has_large_start(halo, script->program);
    write_script(&sizes, script);
    script->kernel = sizes.converts ? lc_converting_step_kernel() : lc_step_kernel();
    if (!halo->device->side && (script->is_large || script->send_count > 1))
        COMM_TRY(lc_gpu_open_stream(halo->comm, call, &halo->device->side));
    if (sizes.tile_count > INT_MAX)
        return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call, "the %s moves more than one kernel can", halo->label);
    size_t flags_at = POISON_BYTES + sizes.job_count * sizeof(lc_device_job_t);
    size_t tiles_at = flags_at + sizes.flag_count * sizeof(lc_flag_t);
    size_t bytes = tiles_at + sizes.tile_count * sizeof(uint32_t);
    COMM_TRY(lc_gpu_allocate(halo->comm, call, bytes, &script->block));
    char *image = malloc(bytes), *base = script->block;
    if (!image)
        return lc_out_of_memory(halo->comm, call);
    memset(image, 0xff, POISON_BYTES);
    writer_t writer = {.halo = halo,
                       .program = script->program,
                       .jobs = (void *)(image + POISON_BYTES),
                       .job_of_tile = (void *)(image + tiles_at),
                       .flags = (void *)(image + flags_at),
                       .poison = base};
    write_script(&writer, script);
    script->jobs = (void *)(base + POISON_BYTES);
    script->flags = (void *)(base + flags_at);
    script->job_of_tile = (void *)(base + tiles_at);
    int status = lc_gpu_copy_now(halo->comm, call, base, image, bytes);
    free(image);
    return status;
}

static int find_script(comm_halo_t *halo, const char *call, const lc_program_t *program, const lc_script_t **found)
{
    lc_halo_device_t *device = halo->device;
    unsigned selected = program->selected & ((1U << 2 * halo->spec.geometry.ndim) - 1);
    lc_script_t *script = device->scripts;
    while (script && (script->program != program || script->selected != selected))
        script = script->next;
    if (!script) {
        script = calloc(1, sizeof *script + (size_t)program->region_count * sizeof(lc_step_t));
        if (!script)
            return lc_out_of_memory(halo->comm, call);
        script->program = program;
        script->selected = selected;
        int status = make_tables(halo, call, script);
        if (status != COMM_OK) {
            lc_gpu_free(script->block);
            free(script);
            return status;
        }
        script->next = device->scripts;
        device->scripts = script;
    }
    *found = script;
    return COMM_OK;
}

int lc_halo_choose_scripts(comm_halo_t *halo, const char *call)
{
    const lc_script_t *forward = NULL;
    COMM_TRY(find_script(halo, call, &halo->forward, &forward));
    if (halo->reversible)
        COMM_TRY(find_script(halo, call, &halo->reverse, &halo->device->reverse));
    halo->device->forward = forward;
    return COMM_OK;
}

void lc_halo_free_scripts(comm_halo_t *halo)
{
    for (lc_script_t *script = halo->device->scripts, *next; script; script = next) {
        next = script->next;
        lc_gpu_free(script->block);
        free(script);
    }
}
