/* Tells LeakSanitizer about memory that is left unfreed on purpose. That is necessary when a backend can't cancel a
 * transfer, and so may still read or write the memory. */
#ifndef LC_LEAK_H
#define LC_LEAK_H

/* Defined only in a program that is linked with LeakSanitizer. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak, visibility("default"))) void __lsan_ignore_object(const void *memory);

static inline void lc_leak(const void *memory)
{
    if (__lsan_ignore_object && memory)
        __lsan_ignore_object(memory);
}

#endif
