/* What must not compile. Each comment is a part of the error that its line draws. */
#include <comm.hpp>

#include <string>

void misuse(latcomm::communicator &comm, latcomm::halo &halo, double *pointer, const std::vector<int> &constant)
{
    std::vector<std::string> names;
    std::vector<std::complex<double>> field;
    latcomm::grid_options options;
    long double wide = 0;
    halo.start(std::vector<double>(8));                  /* a temporary would be gone */
    comm.allreduce(pointer);                             /* give a pointer with its length */
    comm.broadcast(names);                               /* can't be sent as bytes */
    comm.allreduce(wide);                                /* can't compute with this type */
    comm.declare_recv(constant, 0);                      /* a buffer that isn't const */
    comm.allgather(constant, field);                     /* differ in type */
    latcomm::exact_sum().add(field);                     /* need a sum each */
    latcomm::assign(options.dims, std::array<int, 7>{}); /* too many values */
    latcomm::halo copy = halo;                           /* deleted */
}
