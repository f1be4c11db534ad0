/* Adding arrays to an exact accumulator, with a variant for each instruction set (ISA). */
#ifndef LC_EXACT_VECTOR_H
#define LC_EXACT_VECTOR_H

#include "comm.h"

typedef enum { LC_EXACT_ARRAY, LC_EXACT_STRIDED, LC_EXACT_DOT, LC_EXACT_DOT_IMAG } lc_exact_form_t;

/* Describes the terms to add. A squared norm is the dot product of x with itself. */
typedef struct {
    lc_exact_form_t form;
    bool is_float;
    const void *x, *y; /* `y` equals `x` if the terms come from a single array */
    size_t count;
    ptrdiff_t stride; /* in elements; it is 1 unless `form` is LC_EXACT_STRIDED */
} lc_exact_source_t;

typedef struct {
    const char *name;
    bool (*usable)(void);
    /* Adds the terms of `source` to `sum`. The default floating-point mode must be in force. */
    void (*add)(comm_exact_t *sum, const lc_exact_source_t *source);
} lc_exact_isa_t;

extern const lc_exact_isa_t lc_exact_avx512, lc_exact_avx2, lc_exact_portable;

/* The variants for this architecture, fastest first, ending with NULL. */
extern const lc_exact_isa_t *const lc_exact_isas[];

/* Adds the terms of `source` to `sum` with the variant `isa`, which this CPU must support. If the thread isn't in the
 * default floating-point mode, it is switched to that mode during the call. */
void lc_exact_add_source(const lc_exact_isa_t *isa, comm_exact_t *sum, const lc_exact_source_t *source);

#endif
