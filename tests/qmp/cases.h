/* Tests that know nothing but qmp.h, so that they run on latcomm's QMP and on the real one alike. Every case works on
 * any number of nodes. */
#ifndef QMP_CASES_H
#define QMP_CASES_H

#include <qmp.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    ANY_QMP,
    DIFFERENCE, /* checks a difference that docs/qmp.md lists, so it is skipped on the real QMP */
    ALONE       /* runs only when named: it ends the job, or needs flags, threads or much memory */
} case_kind_t;

void register_case(const char *name, void (*run)(void), case_kind_t kind);

#define CASE(name, kind)                                                                                               \
    static void case_##name(void);                                                                                     \
    __attribute__((constructor)) static void register_##name(void)                                                     \
    {                                                                                                                  \
        register_case(#name, case_##name, kind);                                                                       \
    }                                                                                                                  \
    static void case_##name(void)

__attribute__((noreturn)) void fail_case(const char *file, int line, const char *condition);

#define CHECK(condition) ((condition) ? (void)0 : fail_case(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == QMP_SUCCESS)

/* Each case has a fresh default communicator, with no topology. These are its node numbers, in a ring. */
extern int node, nodes, next, previous;

/* What QMP_init_msg_passing gave. */
extern QMP_comm_t first_default;
extern QMP_thread_level_t thread_level;
extern char **arguments;

/* Returns memory that the caller frees. Patterns with different seeds differ in nearly every byte. */
__attribute__((malloc, returns_nonnull)) unsigned char *patterned(size_t bytes, int seed);
unsigned char pattern_at(size_t index, int seed);
bool has_pattern(const unsigned char *data, size_t bytes, int seed);

/* Sends to the next node and receives from the previous one, then frees both descriptions. */
void pass_on(QMP_msgmem_t send, QMP_msgmem_t recv);

#endif
