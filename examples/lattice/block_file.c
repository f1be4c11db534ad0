#include "block_file.h"

#include <errno.h>
#include <unistd.h>

bool run_next(run_t *run, const geometry_t *geometry)
{
    run->first += run->count;
    if (run->first == geometry->sites)
        return false;
    run->first_global = geometry_global_site(geometry, run->first);
    run->count = 1;
    while (run->count < MAX_RUN_SITES && run->first + run->count < geometry->sites &&
           geometry_global_site(geometry, run->first + run->count) == run->first_global + run->count)
        run->count++;
    return true;
}

bool run_transfer(run_t *run, int fd, const gauge_header_t *header, bool writing)
{
    size_t site_bytes = gauge_header_site_bytes(header), total = run->count * site_bytes;
    for (size_t done = 0; done < total;) {
        off_t offset = (off_t)(header->data_offset + run->first_global * site_bytes + done);
        ssize_t moved = writing ? pwrite(fd, run->bytes + done, total - done, offset)
                                : pread(fd, run->bytes + done, total - done, offset);
        if (moved == 0)
            errno = ENODATA; /* the file has shrunk since its header was read */
        if (moved > 0)
            done += (size_t)moved;
        else if (errno != EINTR)
            return false;
    }
    return true;
}
