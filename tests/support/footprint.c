#include "footprint.h"

#include "conformance.h"

#include <glob.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

/* Where a sanitizer replaces malloc, glibc sets up its own heap in the first mallinfo2, with no lock. */
__attribute__((constructor)) static void set_up_heap_before_threads(void)
{
    (void)mallinfo2();
}

footprint_t footprint_now(void)
{
    const comm_t *comm = NULL;
    struct mallinfo2 heap = mallinfo2();
    footprint_t now = {.heap_bytes = (long)(heap.uordblks + heap.hblkhd)};

    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps, "can't read /proc/self/smaps");
    bool shared = false;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        char access[5];
        if (sscanf(line, "%*[0-9a-f]-%*[0-9a-f] %4s", access) == 1) {
            shared = access[3] == 's';
            now.mappings += shared;
        } else if (shared && strncmp(line, "Pss:", 4) == 0) {
            now.shared_bytes += strtol(line + 4, NULL, 10) * 1024;
        }
    }
    fclose(maps);

    glob_t open_files;
    CHECK(glob("/proc/self/fd/*", 0, NULL, &open_files) == 0, "can't list /proc/self/fd");
    now.descriptors = (long)open_files.gl_pathc;
    globfree(&open_files);
    return now;
}

footprint_t footprint_since(footprint_t before)
{
    footprint_t now = footprint_now();
    return (footprint_t){now.heap_bytes - before.heap_bytes, now.shared_bytes - before.shared_bytes,
                         now.mappings - before.mappings, now.descriptors - before.descriptors};
}
