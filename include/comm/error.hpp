/* From statuses to exceptions, and back where C calls C++. */
#ifndef COMM_ERROR_HPP
#define COMM_ERROR_HPP

#include "../comm.h"

#include <exception>
#include <new>
#include <stdexcept>
#include <string>

namespace latcomm
{

/* what() is the sentence of comm_error(). */
class error : public std::runtime_error
{
  public:
    error(int status, const std::string &sentence) : std::runtime_error(sentence), status_(status)
    {
    }

    /* A comm_status_t. */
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

/* Call it in a handler. Sets comm_error() from the exception in flight, and returns a status for it. */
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

/* A user's function that C calls. Its first exception is held until C has returned, and it isn't called again. */
template <class Function> class callback
{
  public:
    explicit callback(Function &function) : function_(function)
    {
    }

    /* Passes the function to `use`, where `self` is the argument that C was given. */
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
