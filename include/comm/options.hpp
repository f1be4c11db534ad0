/* The option types are the C API's own structs, so C++ has every option that C has. The C++ calls set their `size`.
 *
 *     latcomm::grid_options options;                 // starts as all defaults
 *     options.ndim = 2;
 *     latcomm::assign(options.lattice, {37, 23});
 *
 * With C++20's designated initializers, you can also pass {.ndim = 2, .lattice = {37, 23}} directly to a call. */
#ifndef COMM_OPTIONS_HPP
#define COMM_OPTIONS_HPP

#include "types.hpp"

#include <vector>

namespace latcomm
{

/* A struct of the C API with its size set and all else zero. It may be passed to C calls too. */
template <class Struct> struct defaults : Struct {
    defaults() noexcept : Struct{}
    {
        this->size = sizeof(Struct);
    }
};

using options = defaults<comm_options_t>;
using grid_options = defaults<comm_grid_options_t>;
using placement_options = defaults<comm_placement_options_t>;
using halo_options = defaults<comm_halo_options_t>;
using field_layout = defaults<comm_field_t>;
using collective_options = defaults<comm_collective_t>;
using piece = defaults<comm_piece_t>;
using redistribution_options = defaults<comm_redistribution_options_t>;
using shift_options = defaults<comm_shift_options_t>;
using gather_sites_options = defaults<comm_gather_sites_options_t>;
using threads_options = defaults<comm_threads_t>;

/* Returns the options with `site_bytes` and `type` set for a field whose sites are of type Site. For example,
 * latcomm::sites_of<double>(halo_options()) describes a field of doubles. */
template <class Site, class Options> Options sites_of(Options given)
{
    static_assert(std::is_trivially_copyable_v<Site>, "this type can't be sent as bytes");
    given.site_bytes = sizeof(Site);
    given.type = type_of<Site>;
    return given;
}

/* Sets an array in an options struct from a list in braces or from a std::array. Elements beyond the given values
 * become 0. */
template <class T, std::size_t N, std::size_t Given = N>
void assign(T (&member)[N], const std::array<T, Given> &values) noexcept
{
    static_assert(Given <= N, "there are too many values");
    for (std::size_t i = 0; i < N; i++)
        member[i] = i < Given ? values[i] : T{};
}

namespace detail
{

template <class Struct> const Struct *stamp(Struct &given) noexcept
{
    given.size = sizeof(Struct);
    return &given;
}

/* Copies the `count` option structs at `member`, sets the `size` field of each copy, and points `member` at the copies.
 * They live in the returned vector, which must outlive the C call. */
template <class Struct> std::vector<Struct> stamp_array(const Struct *&member, int count = 1)
{
    if (!member || count < 1)
        return {};
    std::vector<Struct> copy(member, member + count);
    for (Struct &element : copy)
        stamp(element);
    member = copy.data();
    return copy;
}

} // namespace detail

} // namespace latcomm

#endif
