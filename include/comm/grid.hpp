/* Process grids: see grid.h and placement.h. */
#ifndef COMM_GRID_HPP
#define COMM_GRID_HPP

#include "communicator.hpp"

namespace latcomm
{

/* The sites of a lattice that one rank holds: the global coordinates of the first, and the extents. */
struct block {
    coordinates origin, local;
};

class grid : public detail::owner<comm_grid_t>
{
  public:
    grid() noexcept = default;

    /* Collective. */
    grid(const communicator &comm, comm_grid_options_t given)
    {
        create(comm, given);
    }

    /* Collective. Makes a grid with your own numbering: map(coordinates) returns the rank at those grid coordinates. If
     * `map` throws, the creation fails on all ranks. */
    template <class RankOf> grid(const communicator &comm, comm_grid_options_t given, RankOf map)
    {
        using callback = detail::callback<RankOf>;
        struct call_t {
            callback held;
            int ndim;
        } call{callback(map), given.ndim};
        given.rank_of_arg = &call;
        given.rank_of = [](const int *at, void *arg) noexcept {
            auto &made = *static_cast<call_t *>(arg);
            int rank = COMM_NO_RANK;
            callback::call(&made.held, [&](RankOf &use) { rank = use(detail::to_coordinates(at, made.ndim)); });
            return rank;
        };
        try {
            create(comm, given);
        } catch (const error &) {
            call.held.rethrow();
            throw;
        }
    }

    /* Collective. Cuts the grid as comm_grid_split does, and returns this rank's sub-grid. Unless `index` is NULL, it
     * gets the sub-grid's number. */
    grid split(const coordinates &parts, int *index = nullptr) const
    {
        grid part;
        detail::access::create(part, *this, release,
                               [&](auto made) { return comm_grid_split(get(), parts.data(), made, index); });
        part.is_sub_grid_ = true;
        return part;
    }

    /* Frees the grid now. Unlike the destructor, it throws while plans made from the grid are alive. */
    void free()
    {
        detail::access::conclude_free(*this, comm_grid_free(get()));
    }

    /* Returns the grid's communicator, as one more C++ object that keeps it alive. The call allocates, so ask once. */
    communicator comm() const
    {
        communicator shared;
        if (get()) {
            const auto &own = detail::access::node_of(*this);
            detail::access::prepare(shared, is_sub_grid_ ? own : own->parent, nullptr);
            detail::access::fill(shared, comm_grid_comm(get()));
        }
        return shared;
    }

    int ndim() const noexcept
    {
        return comm_grid_ndim(get());
    }

    coordinates dims() const noexcept
    {
        return detail::to_coordinates(comm_grid_dims(get()), ndim());
    }

    coordinates coords() const noexcept
    {
        return detail::to_coordinates(comm_grid_coords(get()), ndim());
    }

    /* Returns the global extents of the lattice, or all 0 if the grid's options gave none. */
    coordinates lattice() const noexcept
    {
        return detail::to_coordinates(comm_grid_lattice(get()), ndim());
    }

    bool is_periodic(int dim) const noexcept
    {
        return comm_grid_is_periodic(get(), dim);
    }

    bool is_partitioned(int dim) const noexcept
    {
        return comm_grid_is_partitioned(get(), dim);
    }

    std::string_view fallback_reason() const noexcept
    {
        return get() ? comm_grid_fallback_reason(get()) : "";
    }

    int rank_of(const coordinates &at) const
    {
        int rank = COMM_NO_RANK;
        check(comm_grid_rank_of(get(), at.data(), &rank));
        return rank;
    }

    coordinates coords_of(int rank) const
    {
        coordinates at{};
        check(comm_grid_coords_of(get(), rank, at.data()));
        return at;
    }

    int neighbor(int dim, int steps) const
    {
        int rank = COMM_NO_RANK;
        check(comm_grid_neighbor(get(), dim, steps, &rank));
        return rank;
    }

    /* Returns the block of a lattice that `rank` holds. The default lattice is the one in the grid's options. */
    latcomm::block block(int rank, const coordinates &of_lattice = {}) const
    {
        latcomm::block found{};
        check(comm_grid_block(get(), or_own(of_lattice), rank, found.origin.data(), found.local.data()));
        return found;
    }

    latcomm::block block() const
    {
        return block(comm_rank(comm_grid_comm(get())));
    }

    /* These two declare a message to or from the rank at this rank's coordinates plus `displacement`. `buffer` is as
     * for communicator::declare_send. */
    template <class Buffer> request declare_send(Buffer &&buffer, const coordinates &displacement, int tag = 0) const
    {
        comm_buffer_t bytes = detail::buffer_of<false>(std::forward<Buffer>(buffer));
        return detail::declare_message(*this, bytes, [&](auto made) {
            return comm_declare_send_displaced(get(), bytes, displacement.data(), tag, made);
        });
    }

    template <class Buffer> request declare_recv(Buffer &&buffer, const coordinates &displacement, int tag = 0) const
    {
        comm_buffer_t bytes = detail::buffer_of<true>(std::forward<Buffer>(buffer));
        return detail::declare_message(*this, bytes, [&](auto made) {
            return comm_declare_recv_displaced(get(), bytes, displacement.data(), tag, made);
        });
    }

  private:
    static const int *or_own(const coordinates &given) noexcept
    {
        return given == coordinates{} ? nullptr : given.data();
    }

    static int release(detail::node &of)
    {
        return comm_grid_free(static_cast<comm_grid_t *>(of.handle));
    }

    void create(const communicator &comm, comm_grid_options_t &given)
    {
        detail::access::create(*this, comm, release,
                               [&](auto made) { return comm_grid_create(comm.get(), detail::stamp(given), made); });
    }

    bool is_sub_grid_ = false; /* a sub-grid has a communicator of its own, which is freed with it */
};

/* Lists up to `most` grids, the best first, for the job that the options describe. That job need not be running. */
inline std::vector<comm_placement_t> placements(comm_placement_options_t given, int most = 10)
{
    std::vector<comm_placement_t> best(static_cast<std::size_t>(std::max(most, 0)));
    int count = 0;
    check(comm_placement_list(detail::stamp(given), best.data(), most, &count));
    best.resize(static_cast<std::size_t>(std::min(count, most)));
    return best;
}

} // namespace latcomm

#endif
