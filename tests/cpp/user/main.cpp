/* Usage: cases NAME. The ways in which a program starts and ends. Rank 0 prints "passed" if all went well. */
#include "cases.hpp"

#ifdef WITH_MPI
#include <comm_mpi.hpp>
#endif

#include <map>

using latcomm::communicator;

namespace
{

/* The communicator is declared last, and so is destroyed first. */
struct long_lived {
    void fill(const communicator &from)
    {
        halo = plan_of_doubles(grid = ring(from));
        halo.exchange(field);
        recv = from.declare_recv(inbox, (from.rank() + 1) % from.size());
        recv.start();
    }

    std::array<double, 4> field{};
    int inbox = 0;
    latcomm::request recv;
    latcomm::halo halo;
    latcomm::grid grid;
    communicator comm;
};

std::array<long_lived, 8> globals;

void report(int rank)
{
    if (rank == 0)
        std::puts("passed");
}

/* Each rank leaves owners of its family and of a clone behind, in static objects. */
int all()
{
    const int code = latcomm::run([](communicator &comm) {
        check_calls(comm);
        check_lifetimes(comm);
        long_lived &own = globals.at(2 * static_cast<std::size_t>(comm.rank())), &of_clone = (&own)[1];
        of_clone.comm = comm.clone();
        of_clone.fill(of_clone.comm);
        own.fill(comm);
        comm.barrier();
        report(comm.rank());
        own.comm = std::move(comm);
    });
    for (const long_lived &each : globals)
        CHECK(!each.comm && !each.grid && !each.halo && !each.recv);
    return code;
}

/* Rank 1 leaves in the middle of an exchange, while rank 0 goes on to wait for it. */
int throws()
{
    return latcomm::run([](communicator &comm) {
        const std::vector<double> field(4);
        auto halo = plan_of_doubles(ring(comm));
        halo.start(field);
        if (comm.rank() == 1)
            throw diverged();
        halo.wait();
        comm.barrier();
    });
}

/* The family ends after main has returned. */
int statics()
{
    globals[0].comm = latcomm::init();
    globals[0].fill(globals[0].comm);
    globals[0].comm.barrier();
    report(globals[0].comm.rank());
    return 0;
}

#ifdef WITH_MPI
/* MPI has ended by the time that the static objects are destroyed. */
int adopts()
{
    MPI_Init(nullptr, nullptr);
    globals[0].comm = latcomm::mpi_adopt(MPI_COMM_WORLD);
    globals[0].fill(globals[0].comm);
    MPI_Comm native = latcomm::mpi_export(globals[0].comm.split(0, -globals[0].comm.rank()));
    int rank = -1;
    MPI_Comm_rank(native, &rank);
    CHECK(rank == globals[0].comm.size() - 1 - globals[0].comm.rank());
    MPI_Comm_free(&native);
    report(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

/* If rank 1 ended MPI while unwinding, it would wait there for rank 0, and never reach the handler. */
int throws_in_main()
{
    try {
        const communicator comm = latcomm::init();
        if (comm.rank() == 1)
            throw diverged();
        int never = 0;
        return MPI_Recv(&never, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } catch (const diverged &caught) {
        std::fprintf(stderr, "caught: %s\n", caught.what());
        return 1;
    }
}
#endif

} // namespace

int main(int argc, char **argv)
{
    const std::map<std::string, int (*)()> cases = {
        {"all", all},         {"throws", throws},
        {"statics", statics},
#ifdef WITH_MPI
        {"adopts", adopts},   {"throws_in_main", throws_in_main},
#endif
    };
    return argc == 2 ? cases.at(argv[1])() : 2;
}
