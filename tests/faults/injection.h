/* Allocations and system calls that fail on request, and a clock that runs fast. The linker's --wrap puts these between
 * the library and libc. */
#ifndef INJECTION_H
#define INJECTION_H

#include <stdbool.h>

enum { ALLOCATIONS = 1, SYSTEM_CALLS = 2 };

/* In this thread, fails call number `nth` (from 1) of these kinds and, if `lasting`, all after it. */
void inject_failure(unsigned kinds, int nth, bool lasting);

/* Ends that. Returns the name of the first call that was failed, or NULL. */
const char *stop_injecting(void);

int live_allocations(void);

/* For what start-up code, such as the CUDA runtime's, keeps for good. */
void forget_allocations(void);

/* Set before any thread starts. */
extern int clock_speed;

#endif
