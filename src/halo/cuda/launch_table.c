/* Turns a plan's programs into launch tables in device memory. */
#include "halo/cuda/device.h"

#include <limits.h>
#include <stdlib.h>

enum { POISON_BYTES = 256 };

/* A start that sends at least this many bytes packs on a stream of its own. Forking a stream and joining it again takes
 * a few microseconds, and so does sending this much over NVLink or PCIe. */
#define LARGE_START ((size_t)512 << 10)

typedef struct {
    const lc_halo_device_t *device;
    const lc_program_t *program;
    lc_job_writer_t work;
    lc_flag_t *flags; /* NULL in the first pass, which only counts the jobs, tiles and flags */
    char *poison;
    uint64_t flag_count;
} writer_t;

static void locate(const writer_t *writer, int buffer, lc_address_t *address)
{
    const lc_halo_device_t *device = writer->device;
    int section = buffer - lc_section_buffer(writer->program, 0);
    if (buffer < device->given_count) {
        address->given = buffer;
    } else if (section < 0) {
        address->slots[0] = writer->device->driver.plan->buffers[buffer];
    } else {
        /* The kernel picks one of a link's two slots by the parity of its count of exchanges. A send's count rises
         * after its jobs have run, and a receive's before, so the two list their slots in opposite orders. */
        const lc_halo_message_t *message = &writer->program->messages[writer->program->sections[section].message];
        const lc_device_link_t *link = &device->links->links[message->lane];
        address->slots[0] = link->slots[message->is_send];
        address->slots[1] = link->slots[!message->is_send];
        address->count = link->flag.count;
        address->offset += (int64_t)writer->program->sections[section].offset;
    }
}

static void add_jobs(writer_t *writer, lc_span_t span, bool poisons)
{
    for (int j = span.first; j < span.first + span.count; j++) {
        const lc_job_t *job = &writer->program->list.jobs[j];
        lc_device_job_t *made = lc_write_job(&writer->work, job, poisons);
        if (!made)
            continue;
        locate(writer, job->to.buffer, &made->to);
        if (poisons)
            made->from.slots[0] = writer->poison;
        else
            locate(writer, job->from.buffer, &made->from);
    }
}

static void add_flag(writer_t *writer, const lc_halo_message_t *message)
{
    const lc_device_link_t *link = &writer->device->links->links[message->lane];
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

/* Fills in the tiles and flags of a launch that packs messages, and returns whether the launch is needed. The caller
 * has set its `stage` and `kinds`. The launch for the direct links of stage 0 also does the copies within the rank. */
static bool write_sends(writer_t *writer, lc_kernel_step_t *step)
{
    const lc_program_t *program = writer->program;
    uint64_t first_tile = writer->work.tile_count, first_flag = writer->flag_count;
    bool posts = false, is_main = step->stage == 0 && step->kinds & LC_DIRECT_LINKS;
    for (int m = 0; m < program->message_count; m++) {
        const lc_halo_message_t *message = &program->messages[m];
        if (!lc_step_posts(step, message, &writer->device->links->links[message->lane]))
            continue;
        add_flag(writer, message);
        posts = true;
        for (int p = message->sections.first; p < message->sections.first + message->sections.count; p++)
            if (message->is_send && lc_is_selected(program, program->sections[p].region))
                add_jobs(writer, program->sections[p].jobs, false);
    }
    for (int r = 0; r < program->region_count && is_main; r++) {
        if (!lc_is_selected(program, program->regions[r].faces))
            continue;
        add_jobs(writer, program->regions[r].local, false);
        if (writer->device->driver.plan->spec.defers_ghosts && program == &writer->device->driver.plan->forward)
            add_jobs(writer, program->regions[r].finish, true);
    }
    step->tiles = span_since(first_tile, writer->work.tile_count);
    step->signals = span_since(first_flag, writer->flag_count);
    first_flag = writer->flag_count;
    for (int m = 0; m < program->receive_count && program->messages[m].stage < step->stage; m++)
        add_flag(writer, &program->messages[m]);
    step->waits = span_since(first_flag, writer->flag_count);
    return posts || is_main;
}

static void add_sends(writer_t *writer, lc_launch_table_t *table, int stage, unsigned kinds)
{
    lc_kernel_step_t step = {.stage = stage, .kinds = kinds};
    if (write_sends(writer, &step))
        table->sends[table->send_count++] = step;
}

/* Returns whether a start sends enough for a stream of its own. Copies within the rank don't count: they are limited by
 * the GPU's own memory, so running them beside another kernel would gain nothing. */
static bool has_large_start(const lc_halo_device_t *device, const lc_program_t *program)
{
    size_t bytes = 0;
    for (int m = program->receive_count; m < program->message_count; m++) {
        const lc_device_link_t *link = &device->links->links[program->messages[m].lane];
        if (program->messages[m].stage == 0 && link->spec.rank != device->comm->rank)
            bytes += program->messages[m].bytes;
    }
    return bytes >= LARGE_START;
}

static void write_table(writer_t *writer, lc_launch_table_t *table)
{
    const lc_program_t *program = writer->program;
    table->send_count = 0;
    if (table->is_large)
        add_sends(writer, table, 0, LC_OTHER_LINKS);
    for (int stage = 0; stage < COMM_MAX_DIMS; stage++)
        add_sends(writer, table, stage, stage == 0 && table->is_large ? LC_DIRECT_LINKS : LC_ALL_LINKS);
    uint64_t first_finish = writer->work.tile_count;
    for (int r = 0; r < program->region_count; r++) {
        const lc_region_t *region = &program->regions[r];
        uint64_t first_tile = writer->work.tile_count, first_flag = writer->flag_count;
        if (lc_is_selected(program, region->faces)) {
            add_jobs(writer, region->finish, false);
            for (int p = region->first_arrival; p >= 0; p = program->sections[p].next_arrival)
                add_flag(writer, &program->messages[program->sections[p].message]);
        }
        table->regions[r].tiles = span_since(first_tile, writer->work.tile_count);
        table->regions[r].waits = span_since(first_flag, writer->flag_count);
    }
    uint64_t first_flag = writer->flag_count;
    for (int m = 0; m < program->message_count; m++)
        add_flag(writer, &program->messages[m]);
    table->end.tiles = span_since(first_finish, writer->work.tile_count);
    table->end.waits = span_since(first_flag, writer->flag_count);
}

static int make_table(lc_halo_device_t *device, const char *call, lc_launch_table_t *table)
{
    writer_t sizes = {.device = device, .program = table->program};
    table->is_large = has_large_start(device, table->program);
    write_table(&sizes, table);
    table->kernel = sizes.work.converts ? lc_converting_step_kernel() : lc_step_kernel();
    if (!device->side && (table->is_large || table->send_count > 1))
        COMM_TRY(lc_gpu_open_stream(device->comm, call, &device->side));
    if (sizes.work.tile_count > INT_MAX)
        return lc_fail(device->comm, COMM_ERR_ARGUMENT, call, "the %s moves more than one kernel can",
                       device->driver.plan->spec.label);
    size_t lists_at = POISON_BYTES + sizes.work.job_count * sizeof(lc_device_job_t);
    size_t flags_at = lists_at + sizes.work.listed_count * sizeof(lc_offsets_t);
    size_t tiles_at = flags_at + sizes.flag_count * sizeof(lc_flag_t);
    size_t bytes = tiles_at + sizes.work.tile_count * sizeof(uint32_t);
    COMM_TRY(lc_gpu_allocate(device->comm, call, bytes, &table->block));
    char *image = malloc(bytes), *base = table->block;
    if (!image)
        return lc_out_of_memory(device->comm, call);
    memset(image, 0xff, POISON_BYTES);
    writer_t writer = {.device = device,
                       .program = table->program,
                       .work = {.jobs = (void *)(image + POISON_BYTES),
                                .job_of_tile = (void *)(image + tiles_at),
                                .lists = (void *)(image + lists_at),
                                .lists_on_gpu = (void *)(base + lists_at)},
                       .flags = (void *)(image + flags_at),
                       .poison = base};
    write_table(&writer, table);
    table->jobs = (void *)(base + POISON_BYTES);
    table->flags = (void *)(base + flags_at);
    table->job_of_tile = (void *)(base + tiles_at);
    int status = lc_gpu_copy_now(device->comm, call, base, image, bytes);
    free(image);
    return status;
}

static int find_table(lc_halo_device_t *device, const char *call, const lc_program_t *program,
                      const lc_launch_table_t **found)
{
    unsigned selected = program->selected & ((1U << 2 * device->driver.plan->spec.geometry.ndim) - 1);
    lc_launch_table_t *table = device->tables;
    while (table && (table->program != program || table->selected != selected))
        table = table->next;
    if (!table) {
        table = calloc(1, sizeof *table + (size_t)program->region_count * sizeof(lc_kernel_step_t));
        if (!table)
            return lc_out_of_memory(device->comm, call);
        table->program = program;
        table->selected = selected;
        int status = make_table(device, call, table);
        if (status != COMM_OK) {
            lc_gpu_free(table->block);
            free(table);
            return status;
        }
        table->next = device->tables;
        device->tables = table;
    }
    *found = table;
    return COMM_OK;
}

int lc_halo_choose_tables(lc_halo_driver_t *driver, const char *call)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    const lc_launch_table_t *forward = NULL;
    COMM_TRY(find_table(device, call, &device->driver.plan->forward, &forward));
    if (device->driver.plan->spec.reversible)
        COMM_TRY(find_table(device, call, &device->driver.plan->reverse, &device->reverse));
    device->forward = forward;
    return COMM_OK;
}

void lc_halo_free_tables(lc_halo_device_t *device)
{
    for (lc_launch_table_t *table = device->tables, *next; table; table = next) {
        next = table->next;
        lc_gpu_free(table->block);
        free(table);
    }
}
