/* The procedures that take arrays are written in C, and the modules only declare them. The compiler then hands over
 * each array's own descriptor. For a procedure in Fortran, gfortran would pass a copy of a section such as a(:)%x.
 *
 * An optional argument that is absent is NULL. `call` is the name of the procedure, for a refusal's sentence. */
#ifndef LC_FORTRAN_BINDING_H
#define LC_FORTRAN_BINDING_H

#include <ISO_Fortran_binding.h>
#include <comm.h>

/* The types of base.f90 and halo.f90. Those for a communicator and a grid hold only a pointer, and are passed as its
 * address. */
typedef struct {
    comm_request_t *ptr;
    comm_t *comm;
    comm_buffer_t buffer; /* a message's, for checking the shape of the next one */
} lc_request_handle_t;

typedef struct {
    comm_field_t layout;
    size_t bytes; /* of its array */
} lc_kept_field_t;

typedef struct {
    comm_halo_t *ptr;
    comm_t *comm;
    const lc_kept_field_t *fields;
    int field_count, ndim;
} lc_halo_handle_t;

typedef enum {
    LC_SCALAR,
    LC_CONTIGUOUS,
    LC_STRIDED,     /* equally spaced blocks */
    LC_IRREGULAR,   /* any other section */
    LC_ASSUMED_SIZE /* contiguous, and of unknown size */
} lc_form_t;

typedef struct {
    comm_buffer_t buffer;
    size_t element_bytes;
    comm_type_t type; /* COMM_BYTE for anything but a number that the library knows */
    lc_form_t form;
} lc_array_t;

/* An absent array is empty. */
lc_array_t lc_fortran_array(const CFI_cdesc_t *array);

/* Returns 0 for a value that isn't a type. */
size_t lc_fortran_type_bytes(comm_type_t type);

/* Each refuses the array called `name` unless it has a known size and equally spaced blocks; unless it has a known size
 * and is contiguous; or unless it is contiguous and holds `bytes`. To the last, a scalar is the first element of an
 * array whose size is the caller's affair, as that of an assumed-size array is. */
int lc_fortran_check_blocks(const comm_t *comm, const char *call, const char *name, const lc_array_t *array);
int lc_fortran_check_contiguous(const comm_t *comm, const char *call, const char *name, const lc_array_t *array);
int lc_fortran_check_field(const comm_t *comm, const char *call, const char *name, const lc_array_t *array,
                           size_t bytes);

/* Refuses an array of numbers whose precision isn't the field's, if that is stated. */
int lc_fortran_check_precision(const comm_t *comm, const char *call, const char *name, comm_type_t array,
                               comm_type_t field);

/* Entry i of a list, counted from 0. The list may be a section. */
static inline const void *lc_fortran_entry(const CFI_cdesc_t *list, ptrdiff_t i)
{
    return (const char *)list->base_addr + i * list->dim[0].sm;
}

static inline ptrdiff_t lc_fortran_length(const CFI_cdesc_t *list)
{
    return list && list->dim[0].extent > 0 ? list->dim[0].extent : 0;
}

/* Copies a list that must have `length` entries, unless it is absent. */
int lc_fortran_take_list(const comm_t *comm, const char *call, const char *name, const CFI_cdesc_t *list, int length,
                         void *to);

static inline int lc_fortran_or_zero(const int *number)
{
    return number ? *number : 0;
}

/* Sets the sentence, and gives COMM_ERR_ARGUMENT. As a macro, it shows that status to static analysis. */
#define lc_fortran_refuse(...) (lc_fortran_set_error(__VA_ARGS__), COMM_ERR_ARGUMENT)
__attribute__((format(printf, 3, 4))) void lc_fortran_set_error(const comm_t *comm, const char *call,
                                                                const char *format, ...);
int lc_fortran_refuse_text(const comm_t *comm, const char *call, const char *text);

/* Sets *ierr. Without it, a failure prints the sentence and ends the process. */
void lc_fortran_finish(int status, int *ierr);

/* A rank whose arrays are refused must still take part in a collective creation, with an argument that fails it on all
 * ranks. These keep its own sentence through that call. */
typedef struct {
    int status;
    char sentence[512];
} lc_refusal_t;

lc_refusal_t lc_fortran_keep(int status);
void lc_fortran_finish_kept(const lc_refusal_t *refusal, int status, int *ierr);

#endif
