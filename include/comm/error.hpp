/* Turns the statuses of C calls into exceptions. Where the C library calls C++ code, it turns exceptions into
 * statuses. */
#ifndef COMM_ERROR_HPP
#define COMM_ERROR_HPP

#include "../comm.h"

#include <exception>
#include <new>
#include <stdexcept>
#include <string>

namespace latcomm
{

/* The exception that a failed call throws. what() gives the text of comm_error(). */
class error : public std::runtime_error
{
  public:
    error(int status, const std::string &sentence) : std::runtime_error(sentence), status_(status)
    {
    }

    /* Returns the comm_status_t that the call failed with. */
    int status() const noexcept
    {
        return status_;
    }

  private:
    int status_;
};

namespace detail
{

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(int status)
{
    throw error(status, comm_error());
}

/* Sets comm_error() from the exception being handled, and returns a status for it. Call it only in a catch block. */
inline int fail_with_exception(const char *call, int rank) noexcept
{
    try {
        throw;
    } catch (const error &caught) {
        return comm_fail_text(caught.status() < 0 ? caught.status() : COMM_ERR_STATE, caught.what());
    } catch (const std::bad_alloc &) {
        return comm_fail(COMM_ERR_MEMORY, "%s: rank %d: out of memory", call, rank);
    } catch (const std::exception &caught) {
        return comm_fail(COMM_ERR_STATE, "%s: rank %d: exception: %s", call, rank, caught.what());
    } catch (...) {
        return comm_fail(COMM_ERR_STATE, "%s: rank %d: an exception that is no std::exception", call, rank);
    }
}

/* Wraps a user's function that the C library calls, since no exception may pass through C. If the function throws, it
 * isn't called again, and the exception is kept for rethrow() after the C call has returned. */
template <class Function> class callback
{
  public:
    explicit callback(Function &function) : function_(function)
    {
    }

    /* Calls use(function), and keeps any exception. `self` is this callback, which C hands back as its void *
     * argument. */
    template <class Use> static void call(void *self, Use use) noexcept
    {
        auto &held = *static_cast<callback *>(self);
        try {
            if (!held.exception_)
                use(held.function_);
        } catch (...) {
            held.exception_ = std::current_exception();
        }
    }

    void rethrow() const
    {
        if (exception_)
            std::rethrow_exception(exception_);
    }

  private:
    Function &function_;
    std::exception_ptr exception_;
};

} // namespace detail

/* Throws unless `status` is COMM_OK. It also serves for calls of the C API. */
inline void check(int status)
{
    if (__builtin_expect(status != COMM_OK, 0))
        detail::raise(status);
}

} // namespace latcomm

#endif
