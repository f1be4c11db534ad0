/* Each call passes on the right addresses, lengths and types, and turns failures into exceptions. */
#include "cases.hpp"

#include <numeric>
#include <thread>

using latcomm::communicator;
using latcomm::coordinates;
using latcomm::face;
using complex = std::complex<double>;
using ints = std::vector<int>;
using doubles = std::vector<double>;

struct spinor {
    complex upper, lower;
};
template <> struct latcomm::numbers_of<spinor> : numbers_of<complex> {
};

static_assert(latcomm::type_of<long long> == COMM_INT64 && latcomm::type_of<const unsigned short> == COMM_UINT16);
static_assert(latcomm::type_of<std::array<std::complex<float>[3], 4>> == COMM_COMPLEX_FLOAT);
static_assert(latcomm::type_of<spinor> == COMM_COMPLEX_DOUBLE && latcomm::type_of<long double> == COMM_BYTE);

namespace
{

std::size_t length(int count)
{
    return static_cast<std::size_t>(count);
}

template <class T = int> std::vector<T> counting(int count, int first = 0)
{
    std::vector<T> values(length(count));
    std::iota(values.begin(), values.end(), static_cast<T>(first));
    return values;
}

void reductions(const communicator &comm, int rank, int size)
{
    const int total = size * (size - 1) / 2;
    CHECK(comm.sum(rank) == total && comm.min(-0.5 * rank) == -0.5 * (size - 1));
    CHECK(comm.max(static_cast<int8_t>(-rank)) == 0 && comm.sum(1ULL << 40) == (1ULL << 40) * length(size));
    CHECK(comm.sum(spinor{{1, 2}, {3, 1.0 * rank}}).lower == complex(3 * size, total));

    std::vector<std::array<float, 2>> pairs(3, {1, 2});
    comm.allreduce(pairs);
    CHECK(pairs[2][1] == static_cast<float>(2 * size));
    unsigned bits[3] = {1U << rank, 1U << rank, 1U << rank};
    comm.allreduce(latcomm::span(bits, 2), COMM_OR);
    CHECK(bits[1] == (1U << size) - 1 && bits[2] == 1U << rank);
    int at_root = rank;
    comm.reduce(at_root, COMM_SUM, size - 1);
    CHECK(at_root == (rank == size - 1 ? total : rank));
    int own = 0;
    comm.reduce_scatter(counting(size), own);
    CHECK(own == rank * size);

    CHECK(comm.max_location(static_cast<float>(rank), 10 + rank).location == 9 + size);
    CHECK(comm.min_location(-rank, rank).value == 1 - size);
    THROWS(COMM_ERR_ARGUMENT, "no locations", comm.allreduce(own, COMM_MIN_LOCATION));
    complex z;
    THROWS(COMM_ERR_ARGUMENT, "comm_allreduce: rank", comm.allreduce(z, COMM_MAX));

    auto declared = comm.declare_allreduce(own, COMM_MAX);
    own = rank;
    declared.exchange();
    CHECK(own == size - 1);
}

void user_operators(const communicator &comm, int rank, int size)
{
    ints first{rank, 2 * rank + 1};
    comm.allreduce(first, [](int left, int) { return left; });
    CHECK(first == ints{0, 1});
    const bool threw = diverges([&] { comm.allreduce(first, [](int, int) -> int { throw diverged(); }); });
    CHECK((comm.max(static_cast<int>(threw)) == 1) == (size > 1));
}

void moving_data(const communicator &comm, int rank, int size)
{
    ints word{rank, rank};
    comm.broadcast(word, size - 1);
    CHECK(word == ints{size - 1, size - 1});
    CHECK(comm.allgather(ints{2 * rank, 2 * rank + 1}) == counting(2 * size));
    ints all(rank == 0 ? length(size) : 0);
    comm.gather(rank, all);
    int own = -1;
    comm.scatter(all, own);
    CHECK(own == rank);
    all.resize(length(size));
    comm.alltoall(ints(length(size), rank), all);
    CHECK(all == counting(size));
    comm.sendrecv(rank, (rank + 1) % size, own, (rank + size - 1) % size);
    CHECK((own + 1) % size == rank);

    const auto counts = counting<std::size_t>(size);
    const ints mine = counting(rank, rank * (rank - 1) / 2), whole = counting(size * (size - 1) / 2);
    ints gathered(whole.size()), part(mine.size());
    comm.gatherv(mine, gathered, counts);
    comm.scatterv(gathered, counts, part);
    CHECK(part == mine);
    comm.allgatherv(mine, gathered, counts);
    CHECK(gathered == whole);
    ints received(length(rank * size));
    comm.alltoallv(whole, counts, received, std::vector(length(size), length(rank)));
    CHECK(std::equal(mine.rbegin(), mine.rend(), received.rbegin()));

    THROWS(COMM_ERR_ARGUMENT, "recv has", comm.allgather(word, all));
    THROWS(COMM_ERR_ARGUMENT, "one entry for each rank", comm.allgatherv(mine, gathered, {}));
    comm.barrier();
}

void exact_sums(const communicator &comm, int size)
{
    latcomm::exact_sum sum;
    sum.add(doubles{1e16, 1, -1e16}).add(std::array{1e8F, 1.F, -1e8F}) += 0.5;
    CHECK(comm.sum(sum) == 2.5 * size && sum.value<float>() == 2.5F);
    THROWS(COMM_ERR_ARGUMENT, "only COMM_SUM", comm.allreduce(sum, COMM_MAX));

    const std::vector<complex> x{{1, 2}, {3, 4}}, y{{5, 6}, {7, 9}};
    const doubles column{1, 100, 2, 100};
    std::array<latcomm::exact_sum, 4> sums;
    auto declared = comm.declare_allreduce(sums);
    sums[0].add_norm2(x);
    sums[1].add_dot(x, y);
    sums[2].add_dot_imag(x, y);
    sums[3].add_strided(column.data(), 2, 2) += sum;
    declared.exchange();
    CHECK(complex(sums[1].value(), sums[2].value()) == 1.0 * size * (conj(x[0]) * y[0] + conj(x[1]) * y[1]));
    CHECK(sums[0].value() == 30 * size && sums[3].value() == 5.5 * size);
    THROWS(COMM_ERR_ARGUMENT, "4 and 2 real numbers", sum.add_dot(x, y[0]));
    sum.clear();
    CHECK(sum.value() == 0);
}

void messages(const communicator &comm, int rank, int size)
{
    const int below = (rank + size - 1) % size;
    const auto grid = ring(comm);
    ints out = counting(4, 10 * rank), in(2), other(2);
    auto send = grid.declare_send(latcomm::strided(out.data(), 1, 2, 2), {+1});
    auto recv = grid.declare_recv(in, {-1});
    comm.declare_group({recv, send}).exchange();
    CHECK(in == ints{10 * below, 10 * below + 2} && recv.route().kind != COMM_ROUTE_NONE);
    ints too_short(1), too_short_for_stride(2);
    THROWS(COMM_ERR_ARGUMENT, "has 4 bytes, but needs 8", recv.rebind(too_short));
    THROWS(COMM_ERR_ARGUMENT, "has 8 bytes, but needs 12", send.rebind(too_short_for_stride));
    recv.rebind(other);
    recv.start();
    THROWS(COMM_ERR_STATE, "already started", recv.start());
    send.exchange([&] {
        while (!recv.test())
            comm.progress();
    });
    CHECK(other == in);

    std::array pair{comm.declare_recv(in, below, 7), comm.declare_send(rank, (rank + 1) % size, 7)};
    pair[0].allow_short();
    pair[1].skip_buffer_check();
    for (auto &each : pair)
        each.start();
    CHECK(latcomm::wait_any(pair) + latcomm::wait_any(pair) == 1 && latcomm::wait_any(pair) == -1);
    CHECK(in[0] == below && pair[0].received_bytes() == sizeof(int));
}

void communicators_and_grids(const communicator &comm, int rank, int size)
{
    const auto reversed = comm.split(0, -rank);
    CHECK(reversed.rank() == size - 1 - rank && reversed.global_rank() == rank &&
          comm.translate(0, reversed) == size - 1);
    CHECK(!comm.split(COMM_NO_COLOR) && comm.team({rank}).size() == 1 && comm.clone().sum(1) == size);
    CHECK(!comm.host_name(rank).empty() && comm.host_name(size).empty() && comm.route(rank, 8).kind == COMM_ROUTE_SELF);

    latcomm::grid_options options;
    options.ndim = 2;
    latcomm::assign(options.dims, {1, size});
    latcomm::assign(options.lattice, std::array{3, 2 * size});
    const latcomm::grid grid(comm, options, [&](const coordinates &at) { return size - 1 - at[1]; });
    CHECK(grid.coords() == coordinates{0, size - 1 - rank} && grid.rank_of(grid.coords()) == rank);
    CHECK(grid.block().origin[1] == 2 * grid.coords()[1] && grid.block(0, {5, size}).local == coordinates{5, 1});
    CHECK(grid.neighbor(1, -1) == (rank + 1) % size && grid.coords_of(0)[1] == size - 1 && grid.dims()[1] == size);
    int index = -1;
    CHECK(grid.split({1, size}, &index).comm().size() == 1 && index == grid.coords()[1]);

    auto map = [&](const coordinates &at) { return rank == 0 ? throw diverged() : at[1]; };
    if (rank == 0)
        CHECK(diverges([&] { const latcomm::grid refused(comm, options, map); }));
    else
        THROWS(COMM_ERR_ARGUMENT, "comm_grid_create", const latcomm::grid refused(comm, options, map));

    latcomm::placement_options job;
    job.ndim = 2;
    job.ranks = 4;
    latcomm::assign(job.lattice, {8, 8});
    CHECK(latcomm::placements(job).size() == 3 && latcomm::placements(job, 1).size() == 1);
}

void plans(const communicator &comm, int rank, int size)
{
    const auto grid = ring(comm);
    const double above = (4 * rank + 4) % (4 * size), below = (4 * (rank + size) - 1) % (4 * size);
    doubles field = counting<double>(4, 4 * rank), short_field(3), ghosts(2);
    auto halo = plan_of_doubles(grid);
    halo.exchange(field);
    CHECK(*halo.ghost<double>(face(0, +1)) == above && halo.site<double>({-1}) == below);
    CHECK(halo.view<double>(face(0, +1))[{4}] == above && halo.view<double>(COMM_WHOLE_FIELD).count() == 4);
    CHECK(halo.origin()[0] == 4 * rank && halo.local()[0] == 4 && halo.lattice() == grid.lattice());
    CHECK(halo.locate({2}).vector[0] == 2 && halo.traffic().bytes == (size > 1 ? 16 : 0));
    THROWS(COMM_ERR_ARGUMENT, "the field has 24 bytes, but needs 32", halo.start(short_field));
    THROWS(COMM_ERR_ARGUMENT, "comm_halo_view", halo.ghost<double>(face(3, +1)));
    THROWS(COMM_ERR_ARGUMENT, "comm_halo_site", halo.site<double>({9}));
    halo.start(field.data());
    CHECK(halo.wait_any(face(0, -1)) == face(0, -1) && halo.test_faces(face(0, -1)) == face(0, -1));
    halo.wait();

    auto user = plan_of_doubles(grid, COMM_GHOSTS_USER);
    user.set_ghost(face(0, -1), ghosts.data());
    user.set_ghost(face(0, +1), latcomm::span(&ghosts[1], 1));
    user.exchange(field);
    CHECK(ghosts == doubles{below, above});

    const latcomm::memory<double> lent(comm, 4);
    std::copy(field.begin(), field.end(), lent.begin());
    auto in_place = plan_of_doubles(grid, COMM_GHOSTS_IN_PLACE);
    in_place.exchange(lent);
    CHECK(in_place.view<const double>(face(0, -1))[{-1}] == below);
    THROWS(COMM_ERR_STATE, "in place", in_place.ghost<double>(face(0, -1)));
    in_place.release();
    THROWS(COMM_ERR_ARGUMENT, "over the limit", const latcomm::memory<double> huge(comm, SIZE_MAX / 8 + 2));

    auto options = latcomm::sites_of<double>(latcomm::halo_options());
    options.send_buffers = true;
    latcomm::halo packed(grid, options);
    *packed.send_buffer<double>(face(0, +1)) = field[3];
    *packed.send_view<double>(face(0, -1)).data() = field[0];
    packed.start();
    packed.wait();
    CHECK(*packed.ghost<double>(face(0, -1)) == below && *packed.ghost<double>(face(0, +1)) == above);
}

void plans_of_several_fields(const communicator &comm)
{
    const comm_field_t layouts[] = {latcomm::sites_of<double>(comm_field_t{}),
                                    latcomm::sites_of<float>(comm_field_t{})};
    comm_halo_options_t options{};
    options.fields = layouts;
    options.field_count = 2;
    options.reversible = true;
    latcomm::halo halo(ring(comm), options);
    doubles wide(4, 1);
    std::vector<float> narrow(4, 3);
    halo.start_fields({wide.data(), narrow.data()});
    halo.wait();
    CHECK(*halo.ghost<float>(face(0, +1), 1) == 3);
    halo.start_reverse(std::vector<void *>{wide.data(), narrow.data()});
    halo.wait();
    CHECK(wide == doubles{2, 1, 1, 2});
    THROWS(COMM_ERR_ARGUMENT, "1 fields, but the plan has 2", halo.start_fields({wide.data()}));
}

void moving_fields(const communicator &comm, int rank, int size)
{
    const auto grid = ring(comm);
    const int sites = 4 * size;
    doubles field = counting<double>(4, 4 * rank), moved(4), other(4), two(2), whole(length(sites));

    latcomm::shift_options shift;
    shift.displacement[0] = 3;
    shift.boundary[0].phase[0] = -1;
    auto shifted = latcomm::declare_shift(grid, shift, std::as_const(field), moved);
    shifted.forward.exchange();
    CHECK(!shifted.back && moved[0] == field[3] && moved[3] == (rank == size - 1 ? -2 : 4 * rank + 6));
    shifted.forward.rebind_fields({}, {other.data()});
    shifted.forward.exchange();
    CHECK(other == moved);
    THROWS(COMM_ERR_ARGUMENT, "to has 16 bytes, but needs 32", latcomm::declare_shift(grid, shift, field, two));
    THROWS(COMM_ERR_ARGUMENT, "is const",
           latcomm::declare_shift(grid, shift, std::as_const(field), moved, latcomm::directions::both));

    latcomm::declare_gather_sites(grid, {}, {{sites - 1}, {1}}, field, two).forward.exchange();
    CHECK(two == doubles{sites - 1.0, 1});

    auto gathered = latcomm::declare_gather_field(grid, field, 0, whole, latcomm::directions::both);
    gathered.forward.exchange();
    CHECK(rank != 0 || whole == counting<double>(sites));
    std::iota(whole.begin(), whole.end(), 100);
    gathered.back.exchange();
    CHECK(field[0] == 100 + 4 * rank);

    whole.assign(whole.size(), 0);
    latcomm::declare_split_fields(grid, grid.split({size}), std::vector(length(size), field.data()), whole)
        .forward.exchange();
    CHECK(whole == counting<double>(sites, 100));

    auto options = latcomm::sites_of<double>(comm_redistribution_options_t{});
    options.ndim = 1;
    options.lattice[0] = sites;
    comm_piece_t held{}, wanted{};
    held.extent[0] = wanted.extent[0] = 4;
    held.origin[0] = 4 * rank;
    held.base = field.data();
    wanted.origin[0] = sites - 4 - 4 * rank;
    wanted.base = moved.data();
    latcomm::declare_redistribution(comm, options, {held}, {wanted}).forward.exchange();
    CHECK(moved == counting<double>(4, 100 + wanted.origin[0]));
}

void threads_together(const communicator &comm)
{
    auto halo = plan_of_doubles(ring(comm));
    const doubles field(4, 5);
    auto take_part = [&](int thread) {
        comm.together(thread, 2, [&] { halo.exchange(field); });
        CHECK(*halo.ghost<double>(face(0, +1)) == 5);
        auto fail = [&] { comm.together(thread, 2, [] { throw diverged(); }); };
        if (thread == 0)
            CHECK(diverges(fail));
        else
            THROWS(COMM_ERR_STATE, "the solver diverged", fail());
    };
    std::thread helper(take_part, 1);
    take_part(0);
    helper.join();

    comm_threads_t idle{};
    idle.count = 2;
    idle.run = [](comm_share_t, void *, int, void *) {};
    THROWS(COMM_ERR_ARGUMENT, "comm_set_threads", comm.set_threads(idle));
}

void counters(const communicator &comm)
{
    latcomm::options options;
    options.stats = COMM_ON;
    options.log = [](const char *, void *) {};
    const auto counted = comm.clone(options);
    CHECK(diverges([&] {
        const latcomm::region region(counted, "solve");
        throw diverged();
    }));
    const auto all = counted.counters();
    CHECK(std::count_if(all.begin(), all.end(), [](const comm_counter_t &counter) {
              return std::string_view(counter.name) == "solve" && counter.calls == 1;
          }) == 1);
}

} // namespace

void check_calls(const communicator &comm)
{
    const int rank = comm.rank(), size = comm.size();
    reductions(comm, rank, size);
    user_operators(comm, rank, size);
    moving_data(comm, rank, size);
    exact_sums(comm, size);
    messages(comm, rank, size);
    communicators_and_grids(comm, rank, size);
    plans(comm, rank, size);
    plans_of_several_fields(comm);
    moving_fields(comm, rank, size);
    threads_together(comm);
    counters(comm);
}
