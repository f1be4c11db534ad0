/* What takes the place of native_mpi.c in a build without MPI, which runs one node. */
#include "layer.h"

#include <stdlib.h>

QMP_thread_level_t lc_qmp_native_start(int *argc, char ***argv, QMP_thread_level_t required)
{
    (void)argc;
    (void)argv;
    lc_qmp.nodes = 1;
    return required;
}

comm_t *lc_qmp_native_open(comm_options_t options, int limit)
{
    (void)limit;
    comm_t *comm = NULL;
    options.ranks = 1;
    lc_qmp_check("QMP_init_msg_passing", comm_init(NULL, NULL, &options, &comm));
    return comm;
}

void lc_qmp_native_end(void)
{
}

void *lc_qmp_native_export(const char *call, comm_t *comm)
{
    (void)call;
    (void)comm;
    return NULL;
}

void lc_qmp_native_free(void *native)
{
    (void)native;
}

void lc_qmp_native_abort(int exit_code)
{
    _Exit(exit_code);
}
