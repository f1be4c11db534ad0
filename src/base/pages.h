/* The size of a page: 4 KiB on x86, but often 64 KiB on ARM and POWER, where the kernel's build decides it. */
#ifndef LC_PAGES_H
#define LC_PAGES_H

#include <stddef.h>
#include <unistd.h>

static inline size_t lc_page_bytes(void)
{
    return (size_t)getpagesize();
}

/* Returns `bytes` rounded up to a multiple of the page size. */
static inline size_t lc_whole_pages(size_t bytes)
{
    return (bytes + lc_page_bytes() - 1) & ~(lc_page_bytes() - 1);
}

/* Returns the size of a transparent huge page, or 0 if the kernel has none. The size is 2 MiB on x86, but 512 MiB on
 * ARM with 64 KiB pages. Each call reads a file. */
size_t lc_huge_page_bytes(void);

#endif
