/* Cases that run on every rank, under every backend and route. Criterion can't run under a launcher, so these have a
 * runner of their own:
 *
 *     CONFORMANCE(message, ring, .min_ranks = 2)
 *     {
 *         OK(comm_barrier(comm));
 *         CHECK(comm_size(comm) > 1, "size %d", comm_size(comm));
 *     }
 *
 * A failed check prints its place and aborts the job. A case frees what it makes, and keeps no static state: ranks may
 * be threads. */
#ifndef CONFORMANCE_H
#define CONFORMANCE_H

#include "comm.h"

#include <string.h>

typedef struct conformance_case {
    const char *name;
    void (*run)(comm_t *comm);
    int ranks;           /* if set, runs on a split of the first so many ranks */
    int min_ranks;       /* with fewer ranks than either, the case is reported as skipped */
    bool slow;           /* runs only with --slow, and then alone with its like */
    const char *backend; /* if set, skipped on a backend of another name */
    struct conformance_case *next;
} conformance_case_t;

void conformance_register(conformance_case_t *test);

/* A program may define this, to say why none of its cases can run here. It then exits with 77. */
__attribute__((weak)) const char *conformance_obstacle(const comm_t *comm);

/* What a failed check is reported under. */
extern _Thread_local const char *conformance_current;

/* The extra comma lets ISO C accept a case without options. */
#define CONFORMANCE(suite, ...) CONFORMANCE_CASE(suite, __VA_ARGS__, )
#define CONFORMANCE_CASE(suite, title, ...)                                                                            \
    static void suite##_##title(comm_t *comm);                                                                         \
    __attribute__((constructor)) static void register_##suite##_##title(void)                                          \
    {                                                                                                                  \
        static conformance_case_t test = {.name = #suite "/" #title, .run = suite##_##title, __VA_ARGS__};             \
        conformance_register(&test);                                                                                   \
    }                                                                                                                  \
    static void suite##_##title(comm_t *comm)

__attribute__((format(printf, 5, 6), noreturn)) void conformance_fail(const comm_t *comm, const char *file, int line,
                                                                      const char *condition, const char *format, ...);

/* Zeroed memory, for free(); fails the case if there is none. */
__attribute__((malloc, returns_nonnull)) void *conformance_allocate(const comm_t *comm, size_t bytes);

/* These use the variable `comm` of the enclosing function. */
#define CHECK(condition, ...)                                                                                          \
    ((condition) ? (void)0 : conformance_fail(comm, __FILE__, __LINE__, #condition, __VA_ARGS__))
#define OK(call) CHECK((call) == COMM_OK, "%s", comm_error())
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(comm_error(), text), "%s", comm_error())

/* SplitMix64, for seeded cases. */
static inline uint64_t next_random(uint64_t *state)
{
    uint64_t mixed = (*state += 0x9e3779b97f4a7c15U);
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
}

/* 0 to limit - 1. */
static inline int random_below(uint64_t *state, int limit)
{
    return (int)(next_random(state) % (uint64_t)limit);
}

#endif
