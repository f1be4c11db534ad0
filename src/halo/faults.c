#include "halo/faults.h"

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
        crc = add_source(crc, job, loops - 1, from + i * job->from.stride[loops - 1]);
    return crc;
}

uint32_t lc_halo_source_crc(const comm_halo_t *halo, const lc_program_t *program)
{
    uLong crc = 0;
    for (int p = 0; p < program->parcel_count; p++) {
        const lc_parcel_t *parcel = &program->parcels[p];
        for (int j = 0; j < parcel->jobs.count && lc_is_selected(program, parcel->region); j++) {
            const lc_job_t *job = &program->list.jobs[parcel->jobs.first + j];
            if (job->from.buffer < lc_parcel_buffer(program, 0)) /* the rest is passed on from an inbox */
                crc = add_source(crc, job, job->loops, halo->buffers[job->from.buffer] + job->from.offset);
        }
    }
    return (uint32_t)crc;
}

int lc_halo_check_sources(comm_halo_t *halo, const lc_program_t *program, const char *end, const char *call)
{
    uint32_t at_start = halo->source_crc;
    halo->source_crc = lc_halo_source_crc(halo, program); /* so that one write is reported once */
    if (halo->source_crc == at_start)
        return COMM_OK;
    return lc_fail(halo->comm, COMM_ERR_CORRUPT, call, "%s: %s changed between the start and the %s", halo->label,
                   program == &halo->reverse ? "ghosts that it sends were"
                   : halo->spec.send_buffers ? "a send buffer was"
                   : halo->spec.in_place     ? "sites that it lends were"
                                             : "sites that it sends were",
                   end);
}

void lc_halo_name_directions(const comm_halo_t *halo, const lc_halo_message_t *message, char *name, size_t capacity)
{
    bool forward = false;
    for (int m = 0; m < halo->forward.message_count; m++)
        forward |= message == &halo->forward.messages[m];
    const lc_parcel_t *parcels = (forward ? &halo->forward : &halo->reverse)->parcels + message->parcels.first;
    name[0] = '\0';
    for (int p = 0; p < message->parcels.count; p++) {
        char region[LC_REGION_NAME_BYTES];
        lc_region_name(message->is_send == forward ? lc_region_opposite(parcels[p].region) : parcels[p].region, region);
        lc_append(name, capacity, "%s%s", p ? " " : "", region);
    }
}
