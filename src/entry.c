/* comm_init and comm_run, the only calls that depend on which backend is this build's default. */
#include "lifecycle/opening.h"

const comm_backend_t *LC_DEFAULT_BACKEND(void);

int comm_init(int *argc, char ***argv, const comm_options_t *options, comm_t **comm)
{
    return lc_init(LC_DEFAULT_BACKEND(), argc, argv, options, comm);
}

int comm_run(int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main, void *arg)
{
    return lc_run(LC_DEFAULT_BACKEND(), argc, argv, options, rank_main, arg);
}
