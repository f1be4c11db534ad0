/* Options by designated initializers, for comm.hpp and for comm.h. */
#include <comm.hpp>

#include <cstdio>

static double sum_of_products(const latcomm::communicator &comm, comm_halo_t *halo)
{
    const double own = comm.rank() + 1, field[4] = {own, own, own, own};
    latcomm::check(comm_halo_start(halo, field));
    latcomm::check(comm_halo_wait(halo));
    return comm.sum(own * *static_cast<const double *>(comm_halo_ghost(halo, 0, COMM_FACE(0, +1))));
}

int main()
{
    return latcomm::run({.timeout = 100}, [](latcomm::communicator &comm) {
        const latcomm::grid grid(comm, {.ndim = 1});
        const comm_field_t layouts[] = {{.site_bytes = sizeof(double)}};
        const latcomm::halo halo(grid, {.local = {4}, .fields = layouts});
        const double in_cpp = sum_of_products(comm, halo.get());

        comm_halo_t *plain = nullptr;
        latcomm::check(comm_halo_create(grid.get(), &COMM_HALO(.local = {4}, .site_bytes = 8), &plain));
        const double in_c = sum_of_products(comm, plain);
        latcomm::check(comm_halo_free(plain));
        if (comm.rank() == 0)
            std::printf("sums %g %g\n", in_cpp, in_c);
    });
}
