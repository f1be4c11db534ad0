#include "halo/host/checksum.h"

#include <zlib.h>

static uLong add_source(uLong crc, const lc_job_t *job, int loops, const char *from)
{
    if (loops == 0) {
        for (int64_t c = 0; c < job->components; c++)
            crc = crc32_z(crc, (const Bytef *)from + c * job->from.component_stride,
                          (size_t)(job->run * lc_format_bytes(job->from.format)));
        return crc;
    }
    for (int64_t i = 0; i < job->extent[loops - 1]; i++)
        crc = add_source(crc, job, loops - 1, from + lc_job_step(job, loops - 1, i, (lc_offsets_t){0, 0}).from);
    return crc;
}

uint32_t lc_halo_source_crc(const lc_halo_driver_t *driver)
{
    const lc_program_t *program = driver->program;
    uLong crc = 0;
    for (int p = 0; p < program->section_count; p++) {
        const lc_section_t *section = &program->sections[p];
        for (int j = 0; j < section->jobs.count && lc_is_selected(program, section->region); j++) {
            const lc_job_t *job = &program->list.jobs[section->jobs.first + j];
            /* Skip the jobs that forward a received message, since those don't read the user's memory. */
            if (job->from.buffer < lc_section_buffer(program, 0))
                crc = add_source(crc, job, job->loops, driver->plan->buffers[job->from.buffer] + job->from.offset);
        }
    }
    return (uint32_t)crc;
}

int lc_halo_check_sources(const lc_halo_driver_t *driver, uint32_t before, const char *end, const char *call)
{
    const lc_halo_plan_t *plan = driver->plan;
    if (lc_halo_source_crc(driver) == before)
        return COMM_OK;
    return lc_fail(plan->comm, COMM_ERR_CORRUPT, call, "%s: %s changed between the start and the %s", plan->spec.label,
                   driver->program == &plan->reverse ? "ghosts that it sends were"
                   : plan->spec.send_buffers         ? "a send buffer was"
                   : plan->spec.in_place             ? "sites that it lends were"
                                                     : "sites that it sends were",
                   end);
}
