/* Refusals, and the choice between ierr and stopping. */
#include "binding.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int lc_fortran_refuse_text(const comm_t *comm, const char *call, const char *text)
{
    if (!comm)
        return comm_fail(COMM_ERR_ARGUMENT, "%s: %s", call, text);
    return comm_fail(COMM_ERR_ARGUMENT, "%s: rank %d: %s", call, comm_rank(comm), text);
}

void lc_fortran_set_error(const comm_t *comm, const char *call, const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    lc_fortran_refuse_text(comm, call, text);
}

void lc_fortran_finish(int status, int *ierr)
{
    static pthread_mutex_t stopping = PTHREAD_MUTEX_INITIALIZER;
    if (ierr) {
        *ierr = status;
    } else if (status != COMM_OK) {
        pthread_mutex_lock(&stopping); /* thread ranks often fail together, and only one may call exit */
        fprintf(stderr, "%s\n", comm_error());
        exit(EXIT_FAILURE); /* which flushes Fortran's files, as a stop does */
    }
}

lc_refusal_t lc_fortran_keep(int status)
{
    lc_refusal_t refusal = {.status = status};
    if (status != COMM_OK)
        snprintf(refusal.sentence, sizeof refusal.sentence, "%s", comm_error());
    return refusal;
}

void lc_fortran_finish_kept(const lc_refusal_t *refusal, int status, int *ierr)
{
    lc_fortran_finish(refusal->status != COMM_OK ? comm_fail_text(refusal->status, refusal->sentence) : status, ierr);
}
