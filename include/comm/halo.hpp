/* Halo plans: see halo.h. A field is passed as a pointer or as a contiguous container. A container's length is
 * checked. */
#ifndef COMM_HALO_HPP
#define COMM_HALO_HPP

#include "grid.hpp"

namespace latcomm
{

/* Returns COMM_FACE(dim, side). `dim` must be below COMM_MAX_DIMS. */
constexpr unsigned face(int dim, int side) noexcept
{
    return COMM_FACE(dim, side);
}

/* A comm_view_t whose sites, or their first components, are of type T. */
template <class T> struct view : comm_view_t {
    T *data() const noexcept
    {
        return static_cast<T *>(base);
    }

    /* Returns how many elements an array of T needs to hold the view's `bytes`. */
    std::size_t count() const noexcept
    {
        return (bytes + sizeof(T) - 1) / sizeof(T);
    }

    /* Returns the offset of the site at local coordinates `x`, in elements of T from data(). The offset holds for any
     * array of the same layout. */
    std::ptrdiff_t index(const coordinates &x) const noexcept
    {
        return comm_view_offset(this, x.data()) / static_cast<std::ptrdiff_t>(sizeof(T));
    }

    T &operator[](const coordinates &x) const noexcept
    {
        return *static_cast<T *>(static_cast<void *>(static_cast<char *>(base) + comm_view_offset(this, x.data())));
    }
};

/* Where a site lies in a field of SIMD vectors: the vector's coordinates, and the site's lane in it. */
struct vector_place {
    coordinates vector;
    int simd_lane;
};

/* What this rank sends in an exchange, as comm_halo_traffic counts it. */
struct traffic {
    int messages;
    std::size_t bytes;
};

/* Owns a halo plan. If an exchange is under way, the destructor abandons it (see comm_halo_abandon). But a field that
 * is declared after the plan is destroyed first, while the exchange may still use it. So wherever something may throw
 * between a start and its wait, use exchange(), or hand the field to keep(). */
class halo : public detail::operation<comm_halo_t>
{
  public:
    halo() noexcept = default;

    /* Collective. */
    halo(const grid &on, comm_halo_options_t given) : ndim_(on.ndim()), field_count_(std::max(given.field_count, 1))
    {
        auto layouts = detail::stamp_array(given.fields, field_count_ <= COMM_MAX_FIELDS ? field_count_ : 0);
        detail::access::create(*this, on, release_plan,
                               [&](auto made) { return comm_halo_create(on.get(), detail::stamp(given), made); });
        rank_ = comm_rank(comm_grid_comm(on.get()));
        if (!given.send_buffers)
            field_bytes_ = view<char>(COMM_WHOLE_FIELD).bytes;
    }

    /* Frees the plan now. Unlike the destructor, it throws during an exchange, or if the plan had a failure that no
     * call has reported yet. */
    void free()
    {
        detail::access::conclude_free(*this, comm_halo_free(get()));
    }

    template <class Field> void start(Field &&field)
    {
        if constexpr (detail::is_array<std::remove_reference_t<Field>>)
            if (detail::bytes_of(field) < field_bytes_)
                detail::refuse_length("start", rank_, "the field", detail::bytes_of(field), field_bytes_);
        check(comm_halo_start(get(), detail::address_of(std::forward<Field>(field))));
    }

    /* Starts the exchange of a plan with `send_buffers`, which has no field. */
    void start()
    {
        start(nullptr);
    }

    /* These two take a list in braces or a container, with one void * for each field. */
    template <class Fields = std::initializer_list<void *>> void start_fields(const Fields &fields)
    {
        check(comm_halo_start_fields(get(), list("start_fields", fields)));
    }

    template <class Fields = std::initializer_list<void *>> void start_reverse(const Fields &fields)
    {
        check(comm_halo_start_reverse(get(), list("start_reverse", fields)));
    }

    void wait()
    {
        check(comm_halo_wait(get()));
    }

    bool test()
    {
        bool done = false;
        check(comm_halo_test(get(), &done));
        return done;
    }

    /* Starts an exchange, calls `interior`, and waits. If `interior` or the wait throws, the plan is abandoned at
     * once. */
    template <class Field, class Interior> void exchange(Field &&field, Interior &&interior)
    {
        start(std::forward<Field>(field));
        finish_or_abandon([&] {
            interior();
            wait();
        });
    }

    template <class Field> void exchange(Field &&field)
    {
        exchange(std::forward<Field>(field), [] {});
    }

    void wait_faces(unsigned faces)
    {
        check(comm_halo_wait_faces(get(), faces));
    }

    /* These two return those of `faces` that have arrived. */
    unsigned test_faces(unsigned faces)
    {
        unsigned arrived = 0;
        check(comm_halo_test_faces(get(), faces, &arrived));
        return arrived;
    }

    unsigned wait_any(unsigned faces)
    {
        unsigned arrived = 0;
        check(comm_halo_wait_any(get(), faces, &arrived));
        return arrived;
    }

    /* Ends an exchange with COMM_GHOSTS_IN_PLACE, as comm_halo_release does. Unlike std::unique_ptr::release, it
     * doesn't give up the handle. */
    void release()
    {
        check(comm_halo_release(get()));
    }

    void start_release()
    {
        check(comm_halo_start_release(get()));
    }

    void select(unsigned faces)
    {
        check(comm_halo_select(get(), faces));
    }

    /* Returns the address of a region's ghosts. A region is a face(), or the | of several for an edge or a corner. The
     * result is NULL only beyond an open edge. Where comm_halo_ghost returns NULL for a failure, this throws. */
    template <class T> T *ghost(unsigned region, int field = 0) const
    {
        void *base = comm_halo_ghost(get(), field, region);
        if (__builtin_expect(!base, 0) && view<T>(region, field).base)
            detail::raise(COMM_ERR_STATE);
        return static_cast<T *>(base);
    }

    template <class T> latcomm::view<T> view(unsigned region, int field = 0) const
    {
        latcomm::view<T> found;
        check(comm_halo_view(get(), field, region, &found));
        return found;
    }

    template <class T> T &site(const coordinates &x, int field = 0) const
    {
        void *found = comm_halo_site(get(), field, x.data());
        if (!found)
            detail::raise(COMM_ERR_ARGUMENT);
        return *static_cast<T *>(found);
    }

    vector_place locate(const coordinates &x, int field = 0) const
    {
        vector_place found{};
        check(comm_halo_locate(get(), field, x.data(), found.vector.data(), &found.simd_lane));
        return found;
    }

    template <class Buffer> void set_ghost(unsigned region, Buffer &&buffer, int field = 0)
    {
        if constexpr (detail::is_array<std::remove_reference_t<Buffer>>)
            if (std::size_t needed = view<char>(region, field).bytes; detail::bytes_of(buffer) < needed)
                detail::refuse_length("set_ghost", rank_, "the buffer", detail::bytes_of(buffer), needed);
        check(comm_halo_set_ghost(get(), field, region, detail::address_of(std::forward<Buffer>(buffer))));
    }

    /* Returns the buffer for the sites that travel towards `region`, as comm_halo_send_buffer does. It is NULL only if
     * nothing is sent in that direction, since a failure throws. */
    template <class T> T *send_buffer(unsigned region, int field = 0) const
    {
        void *base = comm_halo_send_buffer(get(), field, region);
        return base ? static_cast<T *>(base) : send_view<T>(region, field).data();
    }

    template <class T> latcomm::view<T> send_view(unsigned region, int field = 0) const
    {
        latcomm::view<T> found;
        check(comm_halo_send_view(get(), field, region, &found));
        return found;
    }

    comm_route_t route(unsigned region) const
    {
        comm_route_t found;
        check(comm_halo_route(get(), region, &found));
        return found;
    }

    std::array<comm_way_t, COMM_MAX_DIMS> ways() const noexcept
    {
        std::array<comm_way_t, COMM_MAX_DIMS> found{};
        if (get())
            std::copy_n(comm_halo_ways(get()), ndim_, found.begin());
        return found;
    }

    comm_schedule_t schedule() const noexcept
    {
        return get() ? comm_halo_schedule(get()) : COMM_ANY_SCHEDULE;
    }

    latcomm::traffic traffic() const
    {
        latcomm::traffic found{};
        check(comm_halo_traffic(get(), &found.messages, &found.bytes));
        return found;
    }

    coordinates origin() const noexcept
    {
        return detail::to_coordinates(comm_halo_origin(get()), ndim_);
    }

    coordinates local() const noexcept
    {
        return detail::to_coordinates(comm_halo_local(get()), ndim_);
    }

    coordinates lattice() const noexcept
    {
        return detail::to_coordinates(comm_halo_lattice(get()), ndim_);
    }

  private:
    static int release_plan(detail::node &of)
    {
        return comm_halo_abandon(static_cast<comm_halo_t *>(of.handle));
    }

    template <class Fields> void *const *list(const char *call, const Fields &fields) const
    {
        if (std::size(fields) != static_cast<std::size_t>(field_count_) && get())
            detail::raise(comm_fail(COMM_ERR_ARGUMENT, "%s: rank %d: the list has %zu fields, but the plan has %d",
                                    call, rank_, static_cast<std::size_t>(std::size(fields)), field_count_));
        return std::data(fields);
    }

    int ndim_ = 0, field_count_ = 0, rank_ = -1;
    std::size_t field_bytes_ = 0;
};

/* Owns a zeroed array from comm_memory_allocate, whose faces neighbours can read in place. If this object is destroyed
 * while a request of its family refers to the array, or while a plan is exchanging it, the array stays allocated until
 * they are done with it. When its family ends, the object no longer holds an array. */
template <class T> class memory : public detail::owner<void>
{
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 64, "T is plain data, aligned to at most 64 bytes");

  public:
    memory() noexcept = default;

    memory(const communicator &comm, std::size_t count) : count_(count)
    {
        std::size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
        detail::access::create(*this, comm, release,
                               [&](auto made) { return comm_memory_allocate(comm.get(), bytes, made); });
        if (const auto &own = detail::access::node_of(*this); own && bytes) {
            const auto start = reinterpret_cast<std::uintptr_t>(get());
            own->bytes = bytes;
            own->home->memory_by_end[start + bytes] = {start, own};
        }
    }

    T *data() const noexcept
    {
        return static_cast<T *>(get());
    }

    std::size_t size() const noexcept
    {
        return get() ? count_ : 0;
    }

    T *begin() const noexcept
    {
        return data();
    }

    T *end() const noexcept
    {
        return data() + size();
    }

    T &operator[](std::size_t index) const noexcept
    {
        return data()[index];
    }

  private:
    static int release(detail::node &of)
    {
        if (of.bytes)
            of.home->memory_by_end.erase(reinterpret_cast<std::uintptr_t>(of.handle) + of.bytes);
        of.home->unowned_memory.emplace_back(static_cast<comm_t *>(of.parent->handle), of.handle);
        return COMM_OK;
    }

    std::size_t count_ = 0;
};

} // namespace latcomm

#endif
