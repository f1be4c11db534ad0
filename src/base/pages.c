#include "base/pages.h"

#include <stdio.h>
#include <stdlib.h>

size_t lc_huge_page_bytes(void)
{
    char line[32];
    FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "re");
    if (!file)
        return 0;
    size_t bytes = fgets(line, sizeof line, file) ? strtoul(line, NULL, 10) : 0;
    (void)fclose(file);
    return bytes;
}
