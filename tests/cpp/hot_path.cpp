/* The same steps through comm.h and through comm.hpp, for comparing their instructions. */
#include <comm.hpp>

extern "C" {

[[noreturn, gnu::cold]] void give_up(int status);
void compute(const double *ghost);

#define OR_GIVE_UP(call)                                                                                               \
    if (int status = (call); __builtin_expect(status != COMM_OK, 0))                                                   \
    give_up(status)

void halo_in_c(comm_halo_t *const &halo, const double *field)
{
    OR_GIVE_UP(comm_halo_start(halo, field));
    compute(field);
    OR_GIVE_UP(comm_halo_wait(halo));
}

void halo_in_cpp(latcomm::halo &halo, const double *field)
{
    halo.exchange(field, [&] { compute(field); });
}

void messages_in_c(comm_request_t *const &send, comm_request_t *const &recv)
{
    OR_GIVE_UP(comm_start(recv));
    OR_GIVE_UP(comm_start(send));
    OR_GIVE_UP(comm_wait(recv));
    OR_GIVE_UP(comm_wait(send));
}

void messages_in_cpp(latcomm::request &send, latcomm::request &recv)
{
    recv.start();
    send.start();
    recv.wait();
    send.wait();
}

double sums_in_c(comm_t *const &comm, double local, comm_exact_t *exact, const double *x, size_t count)
{
    OR_GIVE_UP(comm_exact_add_norm2(exact, x, count));
    OR_GIVE_UP(comm_exact_allreduce(comm, exact, 1));
    OR_GIVE_UP(comm_allreduce(comm, &local, 1, COMM_DOUBLE, COMM_SUM));
    return local;
}

double sums_in_cpp(const latcomm::communicator &comm, double local, latcomm::exact_sum &exact, const double *x,
                   size_t count)
{
    exact.add_norm2(latcomm::span(x, count));
    comm.allreduce(exact);
    comm.allreduce(local);
    return local;
}
}
