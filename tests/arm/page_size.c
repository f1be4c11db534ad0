/* Usage: page_size BYTES. Fails unless the emulator really gives programs pages of that size. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    long bytes = sysconf(_SC_PAGESIZE);
    printf("pages have %ld bytes\n", bytes);
    return argc != 2 || bytes != strtol(argv[1], NULL, 10);
}
