/* The vector paths that add arrays to an exact accumulator. */
#ifndef LC_EXACT_PATH_H
#define LC_EXACT_PATH_H

#include "comm.h"

typedef enum { LC_EXACT_ARRAY, LC_EXACT_STRIDED, LC_EXACT_DOT, LC_EXACT_DOT_IMAG } lc_exact_form_t;

/* A run of terms. A norm is the dot of x with itself. */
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
} lc_exact_path_t;

extern const lc_exact_path_t lc_exact_avx512, lc_exact_avx2, lc_exact_portable;

/* Those of this architecture, fastest first, ending with NULL. */
extern const lc_exact_path_t *const lc_exact_paths[];

/* Runs a usable path, in whatever floating-point mode the caller is. */
void lc_exact_add_source(const lc_exact_path_t *path, comm_exact_t *sum, const lc_exact_source_t *source);

#endif
