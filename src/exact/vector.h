/* Adding arrays to an exact accumulator, with a variant for each instruction set (ISA). */
#ifndef LC_EXACT_VECTOR_H
#define LC_EXACT_VECTOR_H

#include "comm.h"

typedef enum { LC_EXACT_ARRAY, LC_EXACT_STRIDED, LC_EXACT_DOT, LC_EXACT_DOT_IMAG } lc_exact_form_t;

/* Describes the terms to add. A squared norm is the dot product of x with itself. */
typedef struct {
    lc_exact_form_t form;
    bool is_float;
    const void *x, *y; /* y is x in the forms with one array */
    size_t count;
    ptrdiff_t stride; /* 1 unless LC_EXACT_STRIDED */
} lc_exact_source_t;

typedef struct {
    const char *name;
    bool (*usable)(void);
    void (*add)(comm_exact_t *sum, const lc_exact_source_t *source); /* needs the default floating-point mode */
} lc_exact_isa_t;

extern const lc_exact_isa_t lc_exact_avx512, lc_exact_avx2, lc_exact_portable;

/* The variants for this architecture, fastest first, ending with NULL. */
extern const lc_exact_isa_t *const lc_exact_isas[];

/* Runs a variant that this CPU can use. It switches to the default floating-point mode for that time, if need be. */
void lc_exact_add_source(const lc_exact_isa_t *isa, comm_exact_t *sum, const lc_exact_source_t *source);

#endif
