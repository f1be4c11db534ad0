/* What went wrong, as a sentence for the user. */
#ifndef LATTICE_PROBLEM_H
#define LATTICE_PROBLEM_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    char text[1024]; /* empty while all is well */
} problem_t;

static inline bool problem_found(const problem_t *problem)
{
    return problem->text[0] != '\0';
}

/* Sets the problem's text, as printf would. It keeps the first problem only, since later ones usually follow from
 * it. */
__attribute__((format(printf, 2, 3))) static inline void problem_set(problem_t *problem, const char *format, ...)
{
    if (problem_found(problem))
        return;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(problem->text, sizeof problem->text, format, values);
    va_end(values);
}

/* For `return REFUSE(...)` in a function that returns whether it succeeded. */
#define REFUSE(problem, ...) (problem_set(problem, __VA_ARGS__), false)

#endif
