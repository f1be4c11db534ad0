/* The collectives of a communicator: see collective.h.
 *
 * Data is a single object, a contiguous container or a latcomm::span. Counts and types are deduced from it. If the
 * lengths of `send` and `recv` don't fit each other and the number of ranks, the call throws on the rank that passed
 * them, before anything is sent. */
#ifndef COMM_COLLECTIVE_HPP
#define COMM_COLLECTIVE_HPP

#include "exact.hpp"
#include "options.hpp"
#include "request.hpp"

#include <cstring>
#include <numeric>

namespace latcomm
{

/* The result of min_location or max_location: the extreme value, and the location that was given with it. */
template <class T> struct located {
    T value;
    int64_t location;
};

namespace detail
{

template <class Data> using plain_element_t = std::remove_cv_t<element_t<std::remove_reference_t<Data>>>;
template <class Data> inline constexpr bool is_exact = std::is_same_v<plain_element_t<Data>, exact_sum>;

class collectives : public owner<comm_t>
{
  public:
    void barrier() const
    {
        check(comm_barrier(get()));
    }

    /* Copies the root's `data` to all ranks. It resizes nothing, so the ranks' containers must already have equal
     * lengths. */
    template <class Data> void broadcast(Data &&data, int root = 0) const
    {
        require_lasting<Data>();
        check(comm_broadcast(get(), elements(data).data(), bytes_of(data), root));
    }

    /* Reduces `data` over all ranks, in place. If the elements are of type exact_sum, `op` must be COMM_SUM. */
    template <class Data> void allreduce(Data &&data, comm_op_t op = COMM_SUM) const
    {
        require_lasting<Data>();
        if constexpr (is_exact<Data>) {
            check(comm_exact_allreduce(get(), exact_sums("allreduce", data, op), elements(data).size()));
        } else {
            auto x = numbers(data);
            check(comm_allreduce(get(), x.data(), x.size(), type_of<plain_element_t<Data>>, plain("allreduce", op)));
        }
    }

    /* Reduces `data` in place with your own operator. combine(left, right) returns the result for two elements, of
     * which `left` comes from the lower ranks. If it throws, the collective still ends on all ranks, with undefined
     * data, and the exception then reaches this rank's caller. */
    template <class Data, class Combine, class = std::enable_if_t<!std::is_enum_v<Combine>>>
    void allreduce(Data &&data, Combine combine) const
    {
        require_lasting<Data>();
        callback<Combine> held(combine);
        collective_options what;
        what.kind = COMM_ALLREDUCE;
        what.send = what.recv = elements(data).data();
        what.count = elements(data).size();
        what.op = COMM_USER_OP;
        what.user = {combine_arrays<plain_element_t<Data>, Combine>, &held, sizeof(plain_element_t<Data>)};
        int status = comm_collective(get(), &what);
        held.rethrow();
        check(status);
    }

    /* Reduces `data` over all ranks. The result replaces the root's `data`, and the other ranks keep theirs. */
    template <class Data> void reduce(Data &&data, comm_op_t op = COMM_SUM, int root = 0) const
    {
        require_lasting<Data>();
        auto x = numbers(data);
        check(comm_reduce(get(), x.data(), x.size(), type_of<plain_element_t<Data>>, plain("reduce", op), root));
    }

    /* sum, min, max, min_location and max_location reduce over all ranks. They return the result, and leave their
     * argument alone. */
    template <class T> T sum(T value) const
    {
        return reduced(std::move(value), COMM_SUM);
    }

    double sum(exact_sum terms) const
    {
        allreduce(terms);
        return terms.value();
    }

    template <class T> T min(T value) const
    {
        return reduced(std::move(value), COMM_MIN);
    }

    template <class T> T max(T value) const
    {
        return reduced(std::move(value), COMM_MAX);
    }

    template <class T> located<T> min_location(T value, int64_t location) const
    {
        return locate(value, location, COMM_MIN_LOCATION);
    }

    template <class T> located<T> max_location(T value, int64_t location) const
    {
        return locate(value, location, COMM_MAX_LOCATION);
    }

    /* Gathers every rank's `send` into the root's `recv`, which must have a block for each rank. On other ranks `recv`
     * may be empty. */
    template <class Send, class Recv> void gather(const Send &send, Recv &&recv, int root = 0) const
    {
        require_alike<const Send, Recv>();
        if (comm_rank(get()) == root)
            require_bytes("gather", "recv", recv, bytes_of(send) * ranks());
        check(comm_gather(get(), elements(send).data(), elements(recv).data(), bytes_of(send), root));
    }

    template <class Send, class Recv> void scatter(const Send &send, Recv &&recv, int root = 0) const
    {
        require_alike<const Send, Recv>();
        if (comm_rank(get()) == root)
            require_bytes("scatter", "send", send, bytes_of(recv) * ranks());
        check(comm_scatter(get(), elements(send).data(), elements(recv).data(), bytes_of(recv), root));
    }

    template <class Send, class Recv> void allgather(const Send &send, Recv &&recv) const
    {
        require_alike<const Send, Recv>();
        require_bytes("allgather", "recv", recv, bytes_of(send) * ranks());
        check(comm_allgather(get(), elements(send).data(), elements(recv).data(), bytes_of(send)));
    }

    template <class Send> auto allgather(const Send &send) const
    {
        std::vector<plain_element_t<const Send>> recv(elements(send).size() * ranks());
        allgather(send, recv);
        return recv;
    }

    template <class Send, class Recv> void alltoall(const Send &send, Recv &&recv) const
    {
        require_alike<const Send, Recv>();
        std::size_t block = (elements(send).size() + ranks() - 1) / ranks() * sizeof(plain_element_t<Recv>);
        require_bytes("alltoall", "send", send, block * ranks());
        require_bytes("alltoall", "recv", recv, block * ranks());
        check(comm_alltoall(get(), elements(send).data(), elements(recv).data(), block));
    }

    /* In gatherv, scatterv, allgatherv and alltoallv, a counts_t has the number of elements for each rank. The ranks'
     * blocks follow one another. */
    using counts_t = std::vector<std::size_t>;

    template <class Send, class Recv>
    void gatherv(const Send &send, Recv &&recv, const counts_t &counts, int root = 0) const
    {
        collective_options what = describe_bytes<Recv>(COMM_GATHERV, send, recv, bytes_of(send), root);
        counts_t bytes = comm_rank(get()) == root ? block_bytes("gatherv", "recv", recv, counts) : counts_t();
        what.recv_counts = bytes.data();
        collective(what);
    }

    template <class Send, class Recv>
    void scatterv(const Send &send, const counts_t &counts, Recv &&recv, int root = 0) const
    {
        collective_options what = describe_bytes<Recv>(COMM_SCATTERV, send, recv, bytes_of(recv), root);
        counts_t bytes = comm_rank(get()) == root ? block_bytes("scatterv", "send", send, counts) : counts_t();
        what.send_counts = bytes.data();
        collective(what);
    }

    template <class Send, class Recv> void allgatherv(const Send &send, Recv &&recv, const counts_t &counts) const
    {
        collective_options what = describe_bytes<Recv>(COMM_ALLGATHERV, send, recv, bytes_of(send), 0);
        counts_t bytes = block_bytes("allgatherv", "recv", recv, counts);
        what.recv_counts = bytes.data();
        collective(what);
    }

    template <class Send, class Recv>
    void alltoallv(const Send &send, const counts_t &send_counts, Recv &&recv, const counts_t &recv_counts) const
    {
        collective_options what = describe_bytes<Recv>(COMM_ALLTOALLV, send, recv, 0, 0);
        counts_t sent = block_bytes("alltoallv", "send", send, send_counts);
        counts_t received = block_bytes("alltoallv", "recv", recv, recv_counts);
        what.send_counts = sent.data();
        what.recv_counts = received.data();
        collective(what);
    }

    template <class Send, class Recv> void reduce_scatter(const Send &send, Recv &&recv, comm_op_t op = COMM_SUM) const
    {
        require_alike<const Send, Recv>();
        require_bytes("reduce_scatter", "send", send, bytes_of(recv) * ranks());
        check(comm_reduce_scatter(get(), numbers(send).data(), numbers(recv).data(), numbers(recv).size(),
                                  type_of<plain_element_t<Recv>>, plain("reduce_scatter", op)));
    }

    template <class Send, class Recv> void sendrecv(const Send &send, int to, Recv &&recv, int from) const
    {
        require_lasting<Recv>();
        check(comm_sendrecv(get(), elements(send).data(), bytes_of(send), to, elements(recv).data(), bytes_of(recv),
                            from));
    }

    /* Runs any collective that a comm_collective_t can describe. */
    void collective(comm_collective_t what) const
    {
        check(comm_collective(get(), stamp(what)));
    }

    request declare_collective(comm_collective_t what) const
    {
        return declare_on(*this, what.send, what.recv,
                          [&](auto made) { return comm_declare_collective(get(), stamp(what), made); });
    }

    /* Declares an allreduce in place as a persistent request. Each start reads `data` anew. */
    template <class Data> request declare_allreduce(Data &&data, comm_op_t op = COMM_SUM) const
    {
        require_lasting<Data>();
        if constexpr (is_exact<Data>) {
            comm_exact_t *sums = exact_sums("declare_allreduce", data, op);
            std::size_t count = elements(data).size();
            return declare_on(*this, sums, nullptr,
                              [&](auto made) { return comm_declare_exact_allreduce(get(), sums, count, made); });
        } else {
            collective_options what;
            what.kind = COMM_ALLREDUCE;
            what.send = what.recv = numbers(data).data();
            what.count = numbers(data).size();
            what.type = type_of<plain_element_t<Data>>;
            what.op = plain("declare_allreduce", op);
            return declare_collective(what);
        }
    }

  private:
    /* Returns the number of ranks, or 1 if this object holds no comm_t, so that the C call is reached and reports that
     * error. */
    std::size_t ranks() const noexcept
    {
        return static_cast<std::size_t>(std::max(comm_size(get()), 1));
    }

    [[noreturn, gnu::cold]] void refuse(const char *call, const char *why) const
    {
        raise(comm_fail(COMM_ERR_ARGUMENT, "%s: rank %d: %s", call, comm_rank(get()), why));
    }

    /* Returns `op`, but throws for COMM_MIN_LOCATION and COMM_MAX_LOCATION. With those, the C call would read plain
     * numbers as elements of the larger comm_located_t. */
    comm_op_t plain(const char *call, comm_op_t op) const
    {
        if (op == COMM_MIN_LOCATION || op == COMM_MAX_LOCATION)
            refuse(call, "these numbers have no locations; use min_location or max_location");
        return op;
    }

    template <class Data> comm_exact_t *exact_sums(const char *call, Data &data, comm_op_t op) const
    {
        if (op != COMM_SUM)
            refuse(call, "exact sums take only COMM_SUM");
        return reinterpret_cast<comm_exact_t *>(elements(data).data());
    }

    template <class Send, class Recv> static constexpr void require_alike()
    {
        require_lasting<Recv>();
        static_assert(std::is_same_v<plain_element_t<Send>, plain_element_t<Recv>>, "send and recv differ in type");
    }

    template <class Data> void require_bytes(const char *call, const char *name, Data &data, std::size_t needed) const
    {
        if (bytes_of(data) != needed && get())
            refuse_length(call, comm_rank(get()), name, bytes_of(data), needed);
    }

    template <class Data> counts_t block_bytes(const char *call, const char *name, Data &data, counts_t counts) const
    {
        if (counts.size() != ranks() && get())
            refuse(call, "the counts need one entry for each rank");
        for (std::size_t &count : counts) {
            if (count > elements(data).size())
                refuse(call, "a count is larger than the whole array");
            count *= sizeof(element_t<Data>);
        }
        require_bytes(call, name, data, std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
        return counts;
    }

    template <class Recv, class Send>
    static collective_options describe_bytes(comm_collective_kind_t kind, const Send &send,
                                             std::remove_reference_t<Recv> &recv, std::size_t bytes, int root)
    {
        require_alike<const Send, Recv>();
        collective_options what;
        what.kind = kind;
        what.send = elements(send).data();
        what.recv = elements(recv).data();
        what.count = bytes;
        what.root = root;
        return what;
    }

    template <class T> T reduced(T value, comm_op_t op) const
    {
        static_assert(!is_span<T>, "a span would be changed in place; use allreduce");
        allreduce(value, op);
        return value;
    }

    template <class T> located<T> locate(T value, int64_t location, comm_op_t op) const
    {
        static_assert(std::is_arithmetic_v<T> && type_of<T> != COMM_BYTE, "the value is an integer, float or double");
        comm_located_t element{};
        std::memcpy(&element.value, &value, sizeof value);
        element.location = location;
        check(comm_allreduce(get(), &element, 1, type_of<T>, op));
        std::memcpy(&value, &element.value, sizeof value);
        return {value, element.location};
    }

    /* The library may pass buffers that are less aligned than a T, so each element is copied out and back. */
    template <class T, class Combine>
    static void combine_arrays(void *left, const void *right, std::size_t count, void *held) noexcept
    {
        callback<Combine>::call(held, [&](Combine &combine) {
            for (std::size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
                T a, b;
                std::memcpy(static_cast<void *>(&a), static_cast<char *>(left) + at, sizeof a);
                std::memcpy(static_cast<void *>(&b), static_cast<const char *>(right) + at, sizeof b);
                const T result = combine(a, b);
                std::memcpy(static_cast<char *>(left) + at, &result, sizeof result);
            }
        });
    }
};

} // namespace detail

} // namespace latcomm

#endif
