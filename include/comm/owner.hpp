/* Ownership of handles, which makes any order of destruction safe.
 *
 * An owner is an object, such as a grid or a request, that frees a C handle. C requires that a handle be freed before
 * the one that it was made from. So each handle has a reference-counted node, and is freed when that node is destroyed.
 * The handle's owner holds a reference to the node, and so does the node of each handle made from it. Ending a family
 * (see communicator.h) frees all its handles at once, and empties their owners. An owner holds a copy of its handle, so
 * that calls never go through the node. */
#ifndef COMM_OWNER_HPP
#define COMM_OWNER_HPP

#include "error.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace latcomm
{
namespace detail
{

struct node;
struct family;

/* A family and its clones, which other threads may be using. */
struct relatives {
    std::mutex lock;
    std::vector<std::weak_ptr<family>> families;
};

struct family {
    /* Frees the array of each latcomm::memory that nothing refers to any more. comm_memory_free refuses while a plan is
     * exchanging a field in the array, so this is tried again whenever a handle has been freed. */
    void free_unowned_memory() noexcept
    {
        auto is_freed = [this](const std::pair<comm_t *, void *> &memory) {
            return (has_buffers_in_use ? comm_memory_keep : comm_memory_free)(memory.first, memory.second) == COMM_OK;
        };
        unowned_memory.erase(std::remove_if(unowned_memory.begin(), unowned_memory.end(), is_freed),
                             unowned_memory.end());
    }

    /* Returns the node (the reference-counted record) of the latcomm::memory that an address lies in, or NULL. */
    std::shared_ptr<node> memory_at(const void *address) const noexcept
    {
        const auto at = reinterpret_cast<std::uintptr_t>(address);
        const auto found = memory_by_end.upper_bound(at);
        return found != memory_by_end.end() && found->second.first <= at ? found->second.second.lock() : nullptr;
    }

    node *newest = nullptr;
    /* Maps the end address of each latcomm::memory to its start address and its node. */
    std::map<std::uintptr_t, std::pair<std::uintptr_t, std::weak_ptr<node>>> memory_by_end;
    std::shared_ptr<relatives> related;
    std::vector<std::pair<comm_t *, void *>> unowned_memory;
    /* Set once a handle was freed while the backend or a neighbour might still use its buffers (COMM_ERR_IN_USE). From
     * then on, the family's arrays are left allocated, by comm_memory_keep, instead of being freed. */
    bool has_buffers_in_use = false;
};

/* Never destroys `object`, but keeps it reachable so that leak checkers stay quiet. */
inline void keep_for_ever(std::shared_ptr<const void> object)
{
    static std::mutex lock;
    static auto &kept = *new std::vector<std::shared_ptr<const void>>;
    const std::lock_guard<std::mutex> guard(lock);
    kept.push_back(std::move(object));
}

struct node {
    /* A function that frees a node's handle in any state. It is NULL if the handle is borrowed, which means that
     * something else frees it. */
    using release_t = int (*)(node &);

    /* Whether an operation reads an array or writes it. A message has only one buffer, which counts as a source for a
     * receive too. */
    enum side { sources, destinations };

    node(std::shared_ptr<family> of, std::shared_ptr<node> made_from, release_t releases) noexcept
        : home(std::move(of)), parent(std::move(made_from)), release(releases), older(home->newest)
    {
        if (older)
            older->newer = this;
        home->newest = this;
    }

    node(const node &) = delete;
    node &operator=(const node &) = delete;

    ~node()
    {
        end();
        if (older)
            older->newer = newer;
        (newer ? newer->older : home->newest) = older;
    }

    void forget() noexcept
    {
        handle = nullptr;
        if (owners_copy)
            *owners_copy = nullptr;
    }

    /* Frees the handle, and returns the C call's status. If that is COMM_ERR_STATE, the call was refused and the handle
     * stays alive. */
    int end() noexcept
    {
        int status = handle && release ? release(*this) : COMM_OK;
        if (status == COMM_ERR_STATE)
            return status;
        forget();
        if (status == COMM_ERR_IN_USE)
            keep_buffers();
        home->free_unowned_memory();
        return status;
    }

    /* Keeps alive each latcomm::memory that one of `addresses` lies in, since comm_memory_free would free it even while
     * a request on it is started. The arrays that an earlier call kept alive for the same `side`, sources or
     * destinations, are let go. An address in other memory is ignored. */
    template <class Addresses = std::initializer_list<const void *>> void hold(side of, const Addresses &addresses)
    {
        auto &held = memories[of];
        const auto earlier = static_cast<std::ptrdiff_t>(held.size());
        for (std::size_t i = 0; i < std::size(addresses); i++)
            if (auto memory = home->memory_at(std::data(addresses)[i]))
                held.push_back(std::move(memory));
        /* The previous call's references to arrays are dropped only after this call has taken its own. Dropping them
         * first could free an array that one of `addresses` lies in. */
        held.erase(held.begin(), held.begin() + earlier);
    }

    std::shared_ptr<family> home;
    std::shared_ptr<node> parent;
    std::vector<std::shared_ptr<node>> members;       /* if the handle is a group: its requests */
    std::vector<std::shared_ptr<const void>> buffers; /* the user's buffers that keep() was given */
    /* Each latcomm::memory that hold() keeps alive, indexed by `sources` and `destinations`. */
    std::vector<std::shared_ptr<node>> memories[2];
    /* For a latcomm::memory, its size. For a message, the distance from its buffer's base to its end. */
    std::size_t bytes = 0;
    void *handle = nullptr;
    void **owners_copy = nullptr;
    release_t release;
    node *older, *newer = nullptr;

  private:
    /* Keeps the buffers from keep() alive after freeing the handle returned COMM_ERR_IN_USE. For a group that status
     * means only that members are still started, so the members take over the buffers. Any other handle's buffers are
     * never freed. */
    void keep_buffers()
    {
        for (const auto &member : members)
            member->buffers.insert(member->buffers.end(), buffers.begin(), buffers.end());
        if (!members.empty())
            return;
        home->has_buffers_in_use = true;
        for (const auto &buffer : buffers)
            keep_for_ever(buffer);
    }
};

/* Frees all of a family's handles, newest first, so that each is freed before the one that it was made from. */
inline void end_family(family &ending) noexcept
{
    for (node *each = ending.newest; each; each = each->older) {
        if (!each->older)
            ending.unowned_memory.clear(); /* comm_finalize frees these arrays */
        each->end();
        each->forget();
    }
}

/* The base of all owners, the objects that free a C handle. An owner that is empty, after a move, a free or the end of
 * its family, acts as a NULL handle does in C: its getters return -1, false or NULL, and its other calls throw. */
template <class Handle> class owner
{
  public:
    owner() noexcept = default;
    owner(const owner &) = delete;
    owner &operator=(const owner &) = delete;

    owner(owner &&other) noexcept
    {
        take(other);
    }

    owner &operator=(owner &&other) noexcept
    {
        if (this != &other) {
            reset();
            take(other);
        }
        return *this;
    }

    /* Returns the C handle, for calls of the C API. The caller must not free it. */
    Handle *get() const noexcept
    {
        return static_cast<Handle *>(handle_);
    }

    explicit operator bool() const noexcept
    {
        return handle_ != nullptr;
    }

    /* Makes this object hold no handle. As on destruction, the handle is freed, in any state, once nothing made from it
     * is left. */
    void reset() noexcept
    {
        if (node_)
            node_->owners_copy = nullptr;
        handle_ = nullptr;
        node_.reset();
    }

  protected:
    ~owner()
    {
        reset();
    }

  private:
    friend struct access;

    void take(owner &other) noexcept
    {
        handle_ = std::exchange(other.handle_, nullptr);
        node_ = std::move(other.node_);
        if (node_)
            node_->owners_copy = &handle_;
    }

    void *handle_ = nullptr;
    std::shared_ptr<node> node_;
};

/* The functions with which one class derived from `owner` makes, reads and frees the private handle of another, and the
 * node that counts the references to that handle. */
struct access {
    template <class Handle> static const std::shared_ptr<node> &node_of(const owner<Handle> &of) noexcept
    {
        return of.node_;
    }

    /* Gives `made` its node, which counts the references to its handle. Call it before the C handle is created, so that
     * a failure to allocate the node can't leak the handle. */
    template <class Handle> static void prepare(owner<Handle> &made, std::shared_ptr<node> &&fresh) noexcept
    {
        made.node_ = std::move(fresh);
        made.node_->owners_copy = &made.handle_;
    }

    /* Gives `made` a node whose parent is `from`. If `from` is empty it does nothing, and the C call that follows
     * reports the error. */
    template <class Handle>
    static void prepare(owner<Handle> &made, const std::shared_ptr<node> &from, node::release_t release)
    {
        if (from)
            prepare(made, std::make_shared<node>(from->home, from, release));
    }

    template <class Handle> static void fill(owner<Handle> &made, Handle *handle) noexcept
    {
        if (made.node_)
            made.handle_ = made.node_->handle = handle;
        if (!handle)
            made.reset();
    }

    /* Makes `made` the owner of a new handle, whose parent is `from`. `make` wraps the C call that creates the handle,
     * and writes it to its argument. */
    template <class Handle, class From, class Make>
    static void create(owner<Handle> &made, const owner<From> &from, node::release_t release, Make make)
    {
        prepare(made, from.node_, release);
        Handle *handle = nullptr;
        check(make(&handle));
        fill(made, handle);
    }

    /* Takes the `status` of the C call that freed the owner's handle, empties the owner, and throws unless the status
     * is COMM_OK. COMM_ERR_STATE means that the call was refused, so the owner keeps its handle. With any other error
     * the handle is gone, and the status reports an earlier operation's failure. */
    template <class Handle> static void conclude_free(owner<Handle> &freed, int status)
    {
        if (status != COMM_ERR_STATE && freed.node_) {
            freed.node_->forget();
            for (node *each = freed.node_->newer; each && freed.node_.use_count() > 1; each = each->newer)
                /* This node doesn't free its handle, which belongs to a parent that is now freed. */
                if (!each->release && each->parent && !each->parent->handle)
                    each->forget();
            freed.reset();
        }
        check(status);
    }
};

/* The owner of a request or a plan, whose operations use buffers after their start has returned. */
template <class Handle> class operation : public owner<Handle>
{
  public:
    /* Shares the ownership of a buffer, so that it outlives the handle. If the handle is abandoned while the backend or
     * a neighbour may yet use the buffer, it is kept until the process ends. */
    void keep(std::shared_ptr<const void> buffer)
    {
        if (!this->get())
            raise(comm_fail_text(COMM_ERR_ARGUMENT, "keep: the owner is empty"));
        access::node_of(*this)->buffers.push_back(std::move(buffer));
    }

    /* Frees the handle now, in any state, as the destructor would. Returns whether its buffers are safe to free.
     * Abandoning a group that is under way also abandons its members. A request whose group still exists isn't freed,
     * and the result is false. */
    bool abandon() noexcept
    {
        bool is_safe = !this->get() || abandon(*access::node_of(*this));
        if (!this->get())
            this->reset();
        return is_safe;
    }

  protected:
    operation() noexcept = default;
    operation(operation &&) noexcept = default;
    operation &operator=(operation &&) noexcept = default;
    ~operation() = default;

    /* Calls `rest`. If that throws, it abandons the handle at once, before unwinding destroys the caller's buffers. */
    template <class Rest> void finish_or_abandon(Rest rest)
    {
        try {
            rest();
        } catch (...) {
            abandon();
            throw;
        }
    }

  private:
    static bool abandon(node &abandoned) noexcept
    {
        int status = abandoned.end();
        if (status != COMM_ERR_IN_USE || abandoned.members.empty())
            return status == COMM_OK;
        bool is_safe = true;
        for (const auto &member : abandoned.members)
            is_safe = abandon(*member) && is_safe;
        return is_safe;
    }
};

} // namespace detail
} // namespace latcomm

#endif
