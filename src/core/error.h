/* Errors that name a call and a rank, and checks of arguments that many calls share. */
#ifndef LC_ERROR_H
#define LC_ERROR_H

#include "base/error.h"

/* Sets comm_error() to "CALL: rank R: TEXT". `comm` may be NULL, and an argument may be comm_error() itself. */
__attribute__((format(printf, 3, 4), cold)) void lc_set_error(const comm_t *comm, const char *call, const char *format,
                                                              ...);

/* Sets comm_error() as lc_set_error does, and evaluates to `status`. It is a macro so that compilers and analysers can
 * see which status is returned. */
#define lc_fail(comm, status, call, ...) (lc_set_error(comm, call, __VA_ARGS__), (status))

#define lc_out_of_memory(comm, call) lc_fail(comm, COMM_ERR_MEMORY, call, "out of memory")

/* Returns COMM_ERR_ARGUMENT from the enclosing function if `pointer` is NULL. */
#define LC_REQUIRE(comm, call, pointer)                                                                                \
    do {                                                                                                               \
        if (!(pointer))                                                                                                \
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is NULL", #pointer);                                     \
    } while (0)

/* Copies the user's struct `given`, whose first member states its size, into `options`, which has `size` bytes. `given`
 * may be NULL or come from an older header, and the members that it lacks become zero. A struct from a newer header is
 * refused only if it sets a member that this library doesn't know. */
int lc_read_options(const comm_t *comm, const char *call, const void *given, void *options, size_t size);

/* As lc_read_options, for element `index` of a user's array of such structs. The array's stride is the size that its
 * first element states. `name` is what errors call the array. */
int lc_read_element(const comm_t *comm, const char *call, const char *name, const void *array, int index, void *element,
                    size_t size);

/* Appends "rank R: ", with the global rank too if that differs. It appends nothing if `comm` is NULL. */
void lc_append_rank(char *text, size_t capacity, const comm_t *comm);

#endif
