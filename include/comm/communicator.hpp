/* Communicators, and starting and ending: see communicator.h. Their collectives are in collective.hpp. */
#ifndef COMM_COMMUNICATOR_HPP
#define COMM_COMMUNICATOR_HPP

#include "collective.hpp"

#include <functional>
#include <string_view>

namespace latcomm
{

/* Owns a comm_t. A communicator from run, init, clone or an adoption is the first of a family, which also has all that
 * is made from it. The family is finalized once all the C++ objects that own its handles are destroyed, and finalizing
 * is collective. A communicator from borrow() is never finalized by these objects. */
class communicator : public detail::collectives
{
  public:
    /* Takes ownership of a C communicator from comm_init, comm_clone or an adoption, such as comm_mpi_adopt. */
    static communicator own(comm_t *family)
    {
        return first_of_family(family, release_family, nullptr);
    }

    /* Wraps a C communicator without owning it. Before the program frees that communicator, it must finalize() the
     * result, or destroy the result and everything made from it. */
    static communicator borrow(comm_t *comm)
    {
        return first_of_family(comm, nullptr, nullptr);
    }

    /* Collective. Ends the family now: frees all that was made from it, and leaves the C++ objects that owned those
     * handles empty. If the communicator is from borrow() or is the one that run passes, the C communicator itself
     * stays alive, and whoever made it must end it. */
    void finalize()
    {
        if (!get())
            return;
        const auto &first = detail::access::node_of(*this);
        if (first->parent)
            detail::raise(
                comm_fail(COMM_ERR_ARGUMENT, "finalize: rank %d: this isn't a family's first communicator", rank()));
        if (first->release)
            first->release = release_family;
        detail::end_family(*first->home);
        reset();
    }

    /* Frees a split or a team now. Unlike the destructor, it throws while anything made from it is alive. */
    void free()
    {
        if (get() && !is_own_part())
            detail::raise(
                comm_fail(COMM_ERR_ARGUMENT, "free: rank %d: this isn't a split or a team that C++ made", rank()));
        detail::access::conclude_free(*this, comm_free(get()));
    }

    [[noreturn]] void abort(int exit_code) const noexcept
    {
        comm_abort(get(), exit_code);
    }

    int rank() const noexcept
    {
        return comm_rank(get());
    }

    int size() const noexcept
    {
        return comm_size(get());
    }

    int global_rank() const noexcept
    {
        return comm_global_rank(get());
    }

    int host_count() const noexcept
    {
        return comm_host_count(get());
    }

    int host_of(int rank) const noexcept
    {
        return comm_host_of(get(), rank);
    }

    int host_rank() const noexcept
    {
        return comm_host_rank(get());
    }

    int host_size() const noexcept
    {
        return comm_host_size(get());
    }

    /* host_name and backend_name return an empty string where the C call returns NULL. */
    std::string_view host_name(int rank) const noexcept
    {
        return text(comm_host_name(get(), rank));
    }

    std::string_view backend_name() const noexcept
    {
        return text(comm_backend_name(get()));
    }

    comm_route_t route(int peer, std::size_t bytes) const
    {
        comm_route_t found;
        check(comm_route(get(), peer, bytes, &found));
        return found;
    }

    int translate(int rank, const communicator &to) const noexcept
    {
        return comm_translate(get(), rank, to.get());
    }

    /* Collective. As comm_split. A rank whose colour is COMM_NO_COLOR gets an empty communicator, one that holds no
     * comm_t. */
    communicator split(int color, int key = 0) const
    {
        communicator part;
        detail::access::create(part, *this, release_part,
                               [&](auto made) { return comm_split(get(), color, key, made); });
        return part;
    }

    /* As comm_team: collective over the listed ranks alone. */
    communicator team(const std::vector<int> &members) const
    {
        communicator part;
        detail::access::create(part, *this, release_part, [&](auto made) {
            return comm_team(get(), members.data(), static_cast<int>(members.size()), made);
        });
        return part;
    }

    /* Collective. */
    communicator clone(comm_options_t given = {}) const
    {
        comm_t *made = nullptr;
        check(comm_clone(get(), detail::stamp(given), &made));
        return first_of_family(made, release_family, detail::access::node_of(*this)->home->related);
    }

    /* A buffer is a single object, a contiguous container, a latcomm::span or the result of latcomm::strided. */
    template <class Buffer> request declare_send(Buffer &&buffer, int peer, int tag = 0) const
    {
        comm_buffer_t bytes = detail::buffer_of<false>(std::forward<Buffer>(buffer));
        return detail::declare_message(*this, bytes,
                                       [&](auto made) { return comm_declare_send(get(), bytes, peer, tag, made); });
    }

    template <class Buffer> request declare_recv(Buffer &&buffer, int peer, int tag = 0) const
    {
        comm_buffer_t bytes = detail::buffer_of<true>(std::forward<Buffer>(buffer));
        return detail::declare_message(*this, bytes,
                                       [&](auto made) { return comm_declare_recv(get(), bytes, peer, tag, made); });
    }

    /* Combines requests into one, as comm_declare_group does. Give them in a container or in braces. The group keeps
     * its members alive, so their buffers must outlive the group. */
    template <class Requests = std::initializer_list<std::reference_wrapper<const request>>>
    request declare_group(const Requests &members) const
    {
        std::vector<comm_request_t *> handles;
        std::vector<std::shared_ptr<detail::node>> nodes;
        for (const request &member : members) {
            handles.push_back(member.get());
            nodes.push_back(detail::access::node_of(member));
        }
        request group = detail::declare(*this, [&](auto made) {
            return comm_declare_group(get(), handles.data(), static_cast<int>(handles.size()), made);
        });
        detail::access::node_of(group)->members = std::move(nodes);
        return group;
    }

    void progress() const noexcept
    {
        comm_progress(get());
    }

    /* As comm_set_interrupt_hook. The hook is called from C code, so it must not throw. */
    void set_interrupt_hook(bool (*hook)(void *arg) noexcept, void *arg = nullptr) const
    {
        check(comm_set_interrupt_hook(get(), hook, arg));
    }

    /* As comm_set_threads in threads.h. `threads.run` must not throw. To use OpenMP's threads, call
     * check(comm_use_openmp(comm.get())) instead. */
    void set_threads(comm_threads_t threads) const
    {
        check(comm_set_threads(get(), detail::stamp(threads)));
    }

    /* Inside a parallel region, all `count` threads call this. Thread 0 runs `calls`, and the others share its copying.
     * If `calls` throws, thread 0 gets that exception, and the others get a latcomm::error with its message. */
    template <class Calls> void together(int thread, int count, Calls &&calls) const
    {
        if (thread != 0)
            return check(comm_threads_help(get(), thread, count));
        try {
            check(comm_threads_lead(get(), count));
            calls();
        } catch (...) {
            comm_threads_dismiss(get(), detail::fail_with_exception("together", rank()));
            throw;
        }
        check(comm_threads_dismiss(get(), COMM_OK));
    }

    std::vector<comm_counter_t> counters() const
    {
        std::vector<comm_counter_t> all(static_cast<std::size_t>(std::max(comm_counter_count(get()), 0)));
        for (std::size_t i = 0; i < all.size(); i++)
            check(comm_counter(get(), static_cast<int>(i), &all[i]));
        return all;
    }

    void reset_counters() const
    {
        check(comm_counters_reset(get()));
    }

  private:
    friend communicator init(int *argc, char ***argv, comm_options_t given);

    static std::string_view text(const char *given) noexcept
    {
        return given ? given : "";
    }

    bool is_own_part() const noexcept
    {
        const auto &own = detail::access::node_of(*this);
        return own->parent && own->release;
    }

    static int release_part(detail::node &of)
    {
        return comm_free(static_cast<comm_t *>(of.handle));
    }

    static int release_family(detail::node &of)
    {
        of.home->unowned_memory.clear();
        return comm_finalize(static_cast<comm_t *>(of.handle));
    }

    /* Ending MPI waits for all ranks, which may in turn be waiting for this one. So while an exception unwinds the
     * stack, MPI is left running, and the launcher ends the job when this process exits. */
    static int release_job(detail::node &of)
    {
        if (std::uncaught_exceptions() == 0 || comm_size(static_cast<comm_t *>(of.handle)) == 1)
            return release_family(of);
        detail::keep_for_ever(std::shared_ptr<const void>(std::shared_ptr<void>(), of.handle));
        return COMM_OK;
    }

    static communicator first_of_family(comm_t *handle, detail::node::release_t release,
                                        const std::shared_ptr<detail::relatives> &related)
    {
        auto home = std::make_shared<detail::family>();
        communicator first;
        detail::access::prepare(first, std::make_shared<detail::node>(home, nullptr, release));
        detail::access::fill(first, handle);
        home->related = related ? related : std::make_shared<detail::relatives>();
        const std::lock_guard<std::mutex> guard(home->related->lock);
        auto &all = home->related->families;
        all.erase(std::remove_if(all.begin(), all.end(), [](const auto &each) { return each.expired(); }), all.end());
        all.push_back(home);
        return first;
    }
};

/* Collective. Makes a communicator of all ranks, as comm_init does, for a program that doesn't use run(). */
inline communicator init(int *argc = nullptr, char ***argv = nullptr, comm_options_t given = {})
{
    comm_t *made = nullptr;
    check(comm_init(argc, argv, detail::stamp(given), &made));
    return communicator::first_of_family(made, communicator::release_job, nullptr);
}

namespace detail
{

template <class Main> int rank_main(comm_t *handle, void *arg) noexcept
{
    std::shared_ptr<relatives> related;
    int code = 0;
    try {
        communicator comm = communicator::borrow(handle);
        related = access::node_of(comm)->home->related;
        Main &function = *static_cast<Main *>(arg);
        if constexpr (std::is_void_v<std::invoke_result_t<Main &, communicator &>>)
            function(comm);
        else
            code = function(comm);
    } catch (...) {
        code = fail_with_exception("latcomm::run", comm_rank(handle));
    }
    if (!related)
        return code;

    /* comm_run is about to free the handles of the family and its clones. C++ objects that outlive the rank's function
     * are emptied now, so that they don't free those handles again. */
    const std::string sentence = code < 0 ? comm_error() : "";
    for (auto each = related->families.rbegin(); each != related->families.rend(); ++each)
        if (auto left = each->lock())
            end_family(*left);
    return code < 0 ? comm_fail_text(code, sentence.c_str()) : code;
}

} // namespace detail

/* Collective. Calls function(communicator &) once for each rank, and returns an exit code, as comm_run does. Thread
 * ranks all call the same function object at once. `function` returns void, or an int as comm_run's function does. If
 * it throws, the job fails, and the exception's message is logged once and left in comm_error(). */
template <class Main> int run(int *argc, char ***argv, comm_options_t given, Main function) noexcept
{
    return comm_run(argc, argv, detail::stamp(given), detail::rank_main<Main>, std::addressof(function));
}

template <class Main> int run(int *argc, char ***argv, Main function)
{
    return run(argc, argv, {}, std::move(function));
}

template <class Main> int run(const comm_options_t &given, Main function)
{
    return run(nullptr, nullptr, given, std::move(function));
}

template <class Main> int run(Main function)
{
    return run(nullptr, nullptr, {}, std::move(function));
}

/* Names the rest of a scope for the counters and COMM_TRACE's recording: see trace.h. The communicator object must
 * outlive it. */
class region
{
  public:
    region(const communicator &comm, const char *name) : comm_(comm)
    {
        check(comm_region_begin(comm.get(), name));
    }

    region(communicator &&, const char *) = delete;
    region(const region &) = delete;
    region &operator=(const region &) = delete;

    ~region()
    {
        if (comm_)
            comm_region_end(comm_.get());
    }

  private:
    const communicator &comm_;
};

} // namespace latcomm

#endif
