/* Buffers and requests: see message.h. Requests are declared by a communicator or a grid. */
#ifndef COMM_REQUEST_HPP
#define COMM_REQUEST_HPP

#include "owner.hpp"
#include "types.hpp"

namespace latcomm
{

/* Describes a buffer of `count` blocks of `block` elements, whose starts lie `stride` elements apart. */
template <class T>
comm_buffer_t strided(const T *first, std::size_t block, std::size_t count, std::ptrdiff_t stride) noexcept
{
    static_assert(std::is_trivially_copyable_v<T>, "these elements can't be sent as bytes");
    return comm_strided(first, block * sizeof(T), count, stride * static_cast<std::ptrdiff_t>(sizeof(T)));
}

/* Owns a request. If the request is started, the destructor abandons it (see comm_request_abandon). Define its buffers
 * before it, so that they are destroyed after it. */
class request : public detail::operation<comm_request_t>
{
  public:
    void start()
    {
        check(comm_start(get()));
    }

    void wait()
    {
        check(comm_wait(get()));
    }

    bool test()
    {
        bool done = false;
        check(comm_test(get(), &done));
        return done;
    }

    /* Starts the request, calls `meanwhile`, and waits. If `meanwhile` or the wait throws, the request is abandoned at
     * once. */
    template <class Meanwhile> void exchange(Meanwhile &&meanwhile)
    {
        start();
        finish_or_abandon([&] {
            meanwhile();
            wait();
        });
    }

    void exchange()
    {
        exchange([] {});
    }

    /* Frees the request now. Unlike the destructor, it throws if the request is started, is in a group from
     * declare_group, or had a failure that no call has reported yet. */
    void free()
    {
        detail::access::conclude_free(*this, comm_request_free(get()));
    }

    /* Points a message that isn't started at another buffer, given as a pointer or a container. */
    template <class Buffer> void rebind(Buffer &&buffer)
    {
        const auto &own = detail::access::node_of(*this);
        if constexpr (detail::is_array<std::remove_reference_t<Buffer>>)
            if (get() && detail::bytes_of(buffer) < own->bytes)
                detail::raise(comm_fail(COMM_ERR_ARGUMENT, "rebind: the buffer has %zu bytes, but needs %zu",
                                        detail::bytes_of(buffer), own->bytes));
        const void *base = detail::address_of(std::forward<Buffer>(buffer));
        check(comm_request_rebind(get(), base));
        own->hold(detail::node::sources, {base});
    }

    /* Points a shift, gather or redistribution at other fields: `from` lists those that this request reads, and `to`
     * those that it writes. An empty list leaves that side as it is. Lengths aren't checked. */
    void rebind_fields(std::initializer_list<void *> from, std::initializer_list<void *> to)
    {
        rebind_fields(span(from.begin(), from.size()), span(to.begin(), to.size()));
    }

    template <class From, class To> void rebind_fields(const From &from, const To &to)
    {
        check(comm_request_rebind_fields(get(), std::data(from), static_cast<int>(std::size(from)), std::data(to),
                                         static_cast<int>(std::size(to))));
        detail::node &own = *detail::access::node_of(*this);
        if (std::size(from))
            own.hold(detail::node::sources, from);
        if (std::size(to))
            own.hold(detail::node::destinations, to);
    }

    void allow_short()
    {
        check(comm_request_allow_short(get()));
    }

    std::size_t received_bytes() const
    {
        std::size_t bytes = 0;
        check(comm_request_received(get(), &bytes));
        return bytes;
    }

    void skip_buffer_check()
    {
        check(comm_request_skip_buffer_check(get()));
    }

    comm_route_t route() const
    {
        comm_route_t found;
        check(comm_request_route(get(), &found));
        return found;
    }
};

/* Waits until one of the started requests in a container is complete, and returns its index, or -1 if none is started.
 * It allocates memory only for more than 64 requests. */
template <class Requests> int wait_any(Requests &requests)
{
    std::array<comm_request_t *, 64> few;
    std::vector<comm_request_t *> many(std::size(requests) > few.size() ? std::size(requests) : 0);
    comm_request_t **handles = many.empty() ? few.data() : many.data();
    int count = 0, index = -1;
    for (const request &each : requests)
        handles[count++] = each.get();
    check(comm_wait_any(count ? handles : nullptr, count, &index));
    return index;
}

namespace detail
{

inline int release_request(node &of)
{
    return comm_request_abandon(static_cast<comm_request_t *>(of.handle));
}

template <class From, class Declare> request declare(const owner<From> &from, Declare call)
{
    request made;
    access::create(made, from, release_request, call);
    return made;
}

/* As declare, and keeps alive any latcomm::memory that `first` or `second` points into. Either may be NULL. */
template <class From, class Declare>
request declare_on(const owner<From> &from, const void *first, const void *second, Declare call)
{
    request made = declare(from, call);
    node &own = *access::node_of(made);
    own.hold(node::sources, {first});
    own.hold(node::destinations, {second});
    return made;
}

template <class From, class Declare>
request declare_message(const owner<From> &from, comm_buffer_t buffer, Declare call)
{
    request made = declare_on(from, buffer.base, nullptr, call);
    if (buffer.block && buffer.count)
        access::node_of(made)->bytes =
            buffer.block + (buffer.count - 1) * static_cast<std::size_t>(std::max<std::ptrdiff_t>(buffer.stride, 0));
    return made;
}

/* Returns the comm_buffer_t for a message's data, which is a comm_buffer_t, a contiguous container or a single
 * object. */
template <bool IsWritten, class Data> comm_buffer_t buffer_of(Data &&data)
{
    if constexpr (std::is_same_v<std::decay_t<Data>, comm_buffer_t>) {
        return data;
    } else {
        require_lasting<Data>();
        static_assert(!IsWritten || !std::is_const_v<element_t<std::remove_reference_t<Data>>>,
                      "a receive needs a buffer that isn't const");
        return comm_contiguous(elements(data).data(), bytes_of(data));
    }
}

} // namespace detail

} // namespace latcomm

#endif
