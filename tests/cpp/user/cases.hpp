/* Cases that run on every rank. Criterion can't run under a launcher, so a failed check aborts the job. */
#ifndef CASES_HPP
#define CASES_HPP

#include <comm.hpp>

#include <cstdio>
#include <cstdlib>
#include <cstring>

inline void require(bool holds, const char *file, int line, const char *text)
{
    if (holds)
        return;
    std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    std::abort();
}

template <class Call> void require_error(Call call, int status, const char *words, const char *file, int line)
{
    try {
        call();
    } catch (const latcomm::error &caught) {
        return require(caught.status() == status && std::strstr(caught.what(), words), file, line, caught.what());
    }
    require(false, file, line, "nothing was thrown");
}

/* A user's own exception, which latcomm knows nothing of. */
struct diverged : std::runtime_error {
    diverged() : std::runtime_error("the solver diverged")
    {
    }
};

template <class Call> bool diverges(Call call)
{
    try {
        call();
    } catch (const diverged &) {
        return true;
    }
    return false;
}

#define CHECK(...) require(static_cast<bool>(__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)
#define THROWS(status, words, ...) require_error([&] { __VA_ARGS__; }, status, words, __FILE__, __LINE__)

/* One dimension, with `sites` on each rank. */
inline latcomm::grid ring(const latcomm::communicator &comm, int sites = 4)
{
    latcomm::grid_options options;
    options.ndim = 1;
    options.lattice[0] = sites * comm.size();
    return {comm, options};
}

inline latcomm::halo plan_of_doubles(const latcomm::grid &grid, comm_ghosts_t ghosts = COMM_GHOSTS_ALTERNATING)
{
    auto options = latcomm::sites_of<double>(latcomm::halo_options());
    options.ghosts = ghosts;
    return {grid, options};
}

void check_calls(const latcomm::communicator &comm);
void check_lifetimes(const latcomm::communicator &comm);

#endif
