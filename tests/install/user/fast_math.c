/* Built, like the library beside it, with -ffast-math among the user's flags. */
#include <comm.h>
#include <inttypes.h>
#include <stdio.h>

static int report(comm_t *comm, void *arg)
{
    (void)arg;
    double terms[400];
    for (int i = 0; i < 400; i++)
        terms[i] = (double[]){1e16, 1, -1e16, 1}[i % 4];
    comm_exact_t sum = {0};
    COMM_TRY(comm_exact_add_array(&sum, terms, 400));

    /* The NaN is handled as bits, since -ffast-math lets the compiler assume that there are none. */
    uint64_t most = comm_rank(comm) == 1 ? 0x7ff8000000000000 : 0x3ff0000000000000;
    COMM_TRY(comm_allreduce(comm, &most, 1, COMM_DOUBLE, COMM_MAX));
    if (comm_rank(comm) == 0)
        printf("sum %g, max %" PRIx64 "\n", comm_exact_double(&sum), most);
    return 0;
}

int main(int argc, char **argv)
{
    return comm_run(&argc, &argv, NULL, report, NULL);
}
