/* Owners in every order of destruction, and in the middle of exchanges. A handle that is freed twice or too early shows
 * under the address sanitizer, and one that is never freed in the log. */
#include "cases.hpp"

using latcomm::communicator;

static_assert(!std::is_copy_constructible_v<latcomm::halo> && !std::is_copy_assignable_v<communicator>);
static_assert(std::is_nothrow_move_constructible_v<latcomm::request> &&
              std::is_nothrow_move_assignable_v<latcomm::grid>);

namespace
{

/* Several of these handles are made from others, and the plan and the requests are under way. */
struct solver {
    explicit solver(const communicator &from)
        : part(from.split(from.rank())), grid(ring(part).split({1})), field(grid.comm(), 4),
          halo(plan_of_doubles(grid)), recv(part.declare_recv(inbox, 0)), group(part.declare_group({recv}))
    {
        halo.start(field);
        group.start();
    }

    void reset(int index)
    {
        switch (index) {
        case 0:
            return part.reset();
        case 1:
            return grid.reset();
        case 2:
            return field.reset();
        case 3:
            return halo.reset();
        case 4:
            return recv.reset();
        default:
            return group.reset();
        }
    }

    int inbox = 0;
    communicator part;
    latcomm::grid grid;
    latcomm::memory<double> field;
    latcomm::halo halo;
    latcomm::request recv, group;
};

/* comm_free is refused while anything made from a communicator is alive, so it shows that all has been freed. */
void any_order(const communicator &comm)
{
    std::array order{0, 1, 2, 3, 4, 5};
    do {
        communicator alone = comm.team({comm.rank()});
        solver all(alone);
        for (const int index : order)
            all.reset(index);
        alone.free();
    } while (std::next_permutation(order.begin(), order.end()));
}

void the_end_of_a_family(const communicator &comm)
{
    communicator clone = comm.clone();
    solver all(clone);
    latcomm::halo moved = std::move(all.halo);
    THROWS(COMM_ERR_ARGUMENT, "first communicator", all.part.finalize());
    THROWS(COMM_ERR_ARGUMENT, "isn't a split", clone.free());
    clone.finalize();
    CHECK(!clone && !moved && !all.part && !all.group && all.field.size() == 0 && all.grid.ndim() == -1);
    THROWS(COMM_ERR_ARGUMENT, "halo is NULL", moved.wait());
    THROWS(COMM_ERR_ARGUMENT, "comm is NULL", all.part.split(0));

    latcomm::halo survivor = plan_of_doubles(ring(comm.clone()));
    const std::vector<double> field(4, 2);
    survivor.exchange(field);
    CHECK(survivor.site<double>({4}) == 2);
}

void freeing_is_checked(const communicator &comm)
{
    solver all(comm);
    const communicator of_grid = all.grid.comm();
    THROWS(COMM_ERR_STATE, "still alive", all.grid.free());
    THROWS(COMM_ERR_STATE, "comm_halo_free", all.halo.free());
    CHECK(!all.recv.abandon() && all.recv);
    CHECK(all.group.abandon() && !all.group && !all.recv);
    all.halo.wait();
    all.halo.free();
    all.field.reset();
    CHECK(of_grid.size() == 1);
    all.grid.free();
    CHECK(!all.halo && !all.grid && !of_grid);
}

/* The field is destroyed before the plan, and the neighbours' faces are large enough to be still on their way. */
void unwinding_in_an_exchange(const communicator &comm)
{
    constexpr int depth = 4096;
    using site = std::array<double, 32>;
    const communicator clone = comm.clone();
    auto options = latcomm::sites_of<site>(latcomm::halo_options());
    options.depth = depth;
    options.ghosts = COMM_GHOSTS_BORDER;
    latcomm::halo halo(ring(clone, depth), options);
    CHECK(diverges([&] {
        auto field = std::make_shared<std::vector<site>>(3 * depth);
        halo.keep(field);
        halo.exchange(*field, [] { throw diverged(); });
    }));
    CHECK(!halo);
    comm.barrier();
}

/* MPI can't withdraw a long send that nobody receives, whereas thread ranks can. */
void a_buffer_in_use_is_kept(const communicator &comm)
{
    const communicator clone = comm.clone();
    auto buffer = std::make_shared<std::vector<char>>(2 * COMM_SHM_MESSAGE_LIMIT);
    const std::weak_ptr<void> watched = buffer;
    auto send = clone.declare_send(*buffer, (comm.rank() + 1) % comm.size());
    send.keep(std::move(buffer));
    CHECK(!watched.expired());
    send.start();
    const bool is_safe = send.abandon();
    CHECK(watched.expired() == is_safe && is_safe == (comm.backend_name() == "single" || comm.size() == 1));
    comm.barrier();
}

void memory_outlives_its_requests(const communicator &comm)
{
    latcomm::memory<int> inbox(comm, 1 << 16), spare(comm, 4), terms(comm, 1);
    int *const last = inbox.end() - 1, *const other = spare.data(), *const total = terms.data(), sent = 7;
    *total = 1;
    auto recv = comm.declare_recv(latcomm::span(last, 1), comm.rank());
    auto send = comm.declare_send(sent, comm.rank());
    auto sum = comm.declare_allreduce(terms);
    recv.start();
    sum.start();
    inbox.reset();
    terms.reset();
    send.exchange();
    recv.wait();
    sum.wait();
    CHECK(*last == 7 && *total == comm.size());

    void *const first = last + 1 - (1 << 16);
    recv.rebind(spare);
    CHECK(comm_memory_free(comm.get(), first) == COMM_ERR_ARGUMENT); /* it has been freed */
    spare.reset();
    recv.exchange([&] { send.exchange(); });
    CHECK(*other == 7);
}

/* The owners of both fields go first. comm_memory_free refuses an address that has been freed, and frees any other. */
template <class Declare> void fields_outlive_their_owners(const communicator &comm, Declare declare)
{
    latcomm::memory<double> from(comm, 4), to(comm, 4), spare(comm, 4);
    double *const source = from.data(), *const destination = to.data(), *const other = spare.data();
    const auto is_freed = [&](double *field) { return comm_memory_free(comm.get(), field) == COMM_ERR_ARGUMENT; };
    latcomm::movement moved = declare(from, to);
    source[3] = 7;
    moved.forward.start();
    from.reset();
    to.reset();
    const latcomm::memory<double> zeros(comm, 4), more_zeros(comm, 4); /* would take the place of freed fields */
    moved.forward.wait();
    CHECK(destination[3] == 7 && zeros[3] == 0 && more_zeros[3] == 0);

    moved.forward.rebind_fields({}, {other});
    spare.reset();
    moved.back.rebind_fields({destination}, {});
    moved.back.exchange();
    moved.back.rebind_fields({other}, {});
    CHECK(is_freed(destination));
    moved.back.reset();
    const latcomm::memory<double> later(comm, 4), still_later(comm, 4);
    source[3] = 8;
    moved.forward.exchange();
    CHECK(other[3] == 8 && later[3] == 0 && still_later[3] == 0);
    moved.forward.reset();
    CHECK(is_freed(source) && is_freed(other));
}

/* On a lattice of one rank, each of these copies four sites as they are. */
void memory_outlives_its_transfers(const communicator &comm)
{
    using field = latcomm::memory<double>;
    constexpr auto both = latcomm::directions::both;
    const communicator alone = comm.team({comm.rank()});
    const latcomm::grid grid = ring(alone), sub_grid = grid.split({1});
    fields_outlive_their_owners(
        alone, [&](field &from, field &to) { return latcomm::declare_shift(grid, {}, from, to, both); });
    fields_outlive_their_owners(alone, [&](field &from, field &to) {
        return latcomm::declare_gather_sites(grid, {}, {{0}, {1}, {2}, {3}}, from, to, both);
    });
    fields_outlive_their_owners(
        alone, [&](field &from, field &to) { return latcomm::declare_gather_field(grid, from, 0, to, both); });
    fields_outlive_their_owners(alone, [&](field &from, field &to) {
        return latcomm::declare_split_fields(grid, sub_grid, std::vector{from.data()}, to, both);
    });
    fields_outlive_their_owners(alone, [&](field &from, field &to) {
        auto options = latcomm::sites_of<double>(latcomm::redistribution_options());
        latcomm::piece held, wanted;
        options.ndim = 1;
        options.lattice[0] = held.extent[0] = wanted.extent[0] = 4;
        held.base = from.data();
        wanted.base = to.data();
        return latcomm::declare_redistribution(alone, options, {held}, {wanted}, both);
    });
}

void an_interrupted_wait(const communicator &comm)
{
    const communicator clone = comm.clone();
    clone.set_interrupt_hook([](void *) noexcept { return true; });
    int inbox = 0;
    auto recv = clone.declare_recv(inbox, comm.rank());
    THROWS(COMM_ERR_INTERRUPTED, "receive of 4 bytes", recv.exchange());
    CHECK(!recv);
    clone.set_interrupt_hook(nullptr);
    comm.barrier();
}

} // namespace

void check_lifetimes(const communicator &comm)
{
    any_order(comm);
    the_end_of_a_family(comm);
    freeing_is_checked(comm);
    unwinding_in_an_exchange(comm);
    memory_outlives_its_requests(comm);
    memory_outlives_its_transfers(comm);
    an_interrupted_wait(comm);
    a_buffer_in_use_is_kept(comm);
}
