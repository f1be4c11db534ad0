/* Moving whole fields: see redistribute.h. All calls here are collective. A field is a pointer or a contiguous
 * container. The length of a container is checked where the field is dense, and its elements give the size and the type
 * of a site if the options don't. */
#ifndef COMM_REDISTRIBUTE_HPP
#define COMM_REDISTRIBUTE_HPP

#include "grid.hpp"

namespace latcomm
{

/* Whether a call declares its `forward` request, its `back` request or both. All ranks choose alike. */
enum class directions { forward, back, both };

/* The two requests of a shift, gather or redistribution. `forward` moves the fields, and `back` moves them the other
 * way. A request that `directions` didn't ask for holds no handle. */
struct movement {
    request forward, back;
};

namespace detail
{

using addresses = std::vector<void *>;

inline void hold_fields(const request &of, const addresses &read, const addresses &written)
{
    if (const auto &own = access::node_of(of)) {
        own->hold(node::sources, read);
        own->hold(node::destinations, written);
    }
}

/* Declares the requests that `which` asks for, through the C call that `call` wraps. `sources` and `destinations` are
 * the arrays that `forward` reads and writes. Any latcomm::memory among them is kept alive by the requests. */
template <class From, class Declare>
movement declare_movement(const owner<From> &from, directions which, const addresses &sources,
                          const addresses &destinations, Declare call)
{
    movement made;
    access::prepare(made.forward, access::node_of(from), release_request);
    access::prepare(made.back, access::node_of(from), release_request);
    comm_request_t *forward = nullptr, *back = nullptr;
    check(call(which == directions::back ? nullptr : &forward, which == directions::forward ? nullptr : &back));
    access::fill(made.forward, forward);
    access::fill(made.back, back);
    hold_fields(made.forward, sources, destinations);
    hold_fields(made.back, destinations, sources);
    return made;
}

/* Returns a source's address as a void *. The C calls take it without const because `back` writes there, so a const
 * source allows only `forward`. */
template <class Field> void *source(const char *call, Field &&field, directions which)
{
    auto address = address_of(std::forward<Field>(field));
    if (std::is_const_v<std::remove_pointer_t<decltype(address)>> && which != directions::forward)
        raise(comm_fail(COMM_ERR_ARGUMENT, "%s: the source is const, but the request back would write it", call));
    return const_cast<void *>(static_cast<const void *>(address));
}

template <class Field> using site_t = std::remove_pointer_t<decltype(address_of(std::declval<Field>()))>;

template <class Field, class Options> void deduce_site(Options &given)
{
    if constexpr (!std::is_void_v<site_t<Field>>)
        if (!given.site_bytes && !given.layout)
            given = sites_of<site_t<Field>>(given);
}

/* Throws if `field` is a container that is too short for `sites` sites. Call it after the collective C declaration,
 * which checks the geometry, so that a throw leaves no other rank waiting in that call. */
template <class Field>
void require_sites(const char *call, const grid &on, const char *name, Field &field, std::size_t sites,
                   std::size_t site_bytes)
{
    if constexpr (is_array<Field>)
        if (bytes_of(field) < sites * site_bytes)
            refuse_length(call, comm_rank(comm_grid_comm(on.get())), name, bytes_of(field), sites * site_bytes);
}

inline std::size_t volume(const coordinates &extents, int ndim)
{
    return std::accumulate(extents.begin(), extents.begin() + ndim, std::size_t{1},
                           [](std::size_t sites, int extent) { return sites * static_cast<std::size_t>(extent); });
}

inline std::size_t local_volume(const grid &on, const int *local)
{
    return volume(local[0] ? to_coordinates(local, on.ndim()) : on.block().local, on.ndim());
}

inline std::size_t block_volume(const grid &on, const coordinates &lattice)
{
    return volume(on.block(comm_rank(comm_grid_comm(on.get())), lattice).local, on.ndim());
}

/* Declares a shift or a gather by a list, whose source is this rank's block. The caller checks the length of `to`. */
template <class Options, class From, class To, class Declare>
movement declare_from_block(const char *call, Declare in_c, const grid &on, Options given, From &&from, To &&to,
                            directions which)
{
    auto layout = stamp_array(given.layout), to_layout = stamp_array(given.to_layout);
    void *read = source(call, std::forward<From>(from), which), *written = address_of(std::forward<To>(to));
    movement made = declare_movement(on, which, {read}, {written}, [&](auto forward, auto back) {
        return in_c(on.get(), stamp(given), read, written, forward, back);
    });
    require_sites(call, on, "from", from, given.layout ? 0 : local_volume(on, given.local), given.site_bytes);
    return made;
}

} // namespace detail

/* Declares a shift. `forward` sets to(x) = from(x + displacement), and `back` undoes that. */
template <class From, class To>
movement declare_shift(const grid &on, comm_shift_options_t given, From &&from, To &&to,
                       directions which = directions::forward)
{
    const char *call = "declare_shift";
    detail::deduce_site<From>(given);
    movement made = detail::declare_from_block(call, comm_declare_shift, on, given, std::forward<From>(from),
                                               std::forward<To>(to), which);
    if (!given.layout && !given.to_layout)
        detail::require_sites(call, on, "to", to, detail::local_volume(on, given.local), given.site_bytes);
    return made;
}

/* Declares a gather by a list. `forward` sets to[i] to the site of `from` at the global coordinates sites[i], and
 * `back` adds to[i] to that site. The options' own `sites` and `count` are ignored. */
template <class From, class To>
movement declare_gather_sites(const grid &on, comm_gather_sites_options_t given, const std::vector<coordinates> &sites,
                              From &&from, To &&to, directions which = directions::forward)
{
    const char *call = "declare_gather_sites";
    std::vector<int> list;
    for (const coordinates &site : sites)
        list.insert(list.end(), site.begin(), site.begin() + std::max(on.ndim(), 0));
    given.sites = list.data();
    given.count = sites.size() <= INT32_MAX ? static_cast<int>(sites.size()) : -1;
    detail::deduce_site<From>(given);
    movement made = detail::declare_from_block(call, comm_declare_gather_sites, on, given, std::forward<From>(from),
                                               std::forward<To>(to), which);
    if (!given.to_layout)
        detail::require_sites(call, on, "to", to, sites.size(), given.site_bytes);
    return made;
}

/* The forward request copies the pieces that ranks hold into those that they want. The members `held`, `wanted`,
 * `held_count` and `wanted_count` of `given` are ignored. */
inline movement declare_redistribution(const communicator &comm, comm_redistribution_options_t given,
                                       std::vector<comm_piece_t> held, std::vector<comm_piece_t> wanted,
                                       directions which = directions::forward)
{
    std::vector<std::vector<comm_field_t>> layouts;
    detail::addresses sources, destinations;
    for (auto *pieces : {&held, &wanted})
        for (comm_piece_t &each : *pieces) {
            (pieces == &held ? sources : destinations).push_back(each.base);
            detail::stamp(each);
            layouts.push_back(detail::stamp_array(each.layout));
        }
    given.held = held.data();
    given.held_count = static_cast<int>(held.size());
    given.wanted = wanted.data();
    given.wanted_count = static_cast<int>(wanted.size());
    return detail::declare_movement(comm, which, sources, destinations, [&](auto forward, auto back) {
        return comm_declare_redistribution(comm.get(), detail::stamp(given), forward, back);
    });
}

/* In the two calls below, an element of a field is a whole site, and the lattice is the grid's unless one is given. */

/* The forward request spreads the whole of fields[i] over the ranks of sub-grid i, into their `sub_field`. */
template <class Site, class SubField>
movement declare_split_fields(const grid &on, const grid &sub_grid, const std::vector<Site *> &fields,
                              SubField &&sub_field, directions which = directions::forward, coordinates lattice = {})
{
    const char *call = "declare_split_fields";
    static_assert(std::is_same_v<std::remove_cv_t<Site>, detail::site_t<SubField>>, "the fields differ in type");
    int ranks = comm_size(comm_grid_comm(on.get())), sub_ranks = comm_size(comm_grid_comm(sub_grid.get()));
    if (on && sub_grid && fields.size() != static_cast<std::size_t>(ranks / sub_ranks))
        detail::raise(comm_fail(COMM_ERR_ARGUMENT, "%s: there are %zu fields for %d sub-grids", call, fields.size(),
                                ranks / sub_ranks));
    detail::addresses sources(fields.size());
    for (std::size_t i = 0; i < fields.size(); i++)
        sources[i] = detail::source(call, fields[i], which);
    void *destination = detail::address_of(std::forward<SubField>(sub_field));
    lattice = lattice[0] ? lattice : on.lattice();
    movement made = detail::declare_movement(on, which, sources, {destination}, [&](auto forward, auto back) {
        return comm_declare_split_fields(on.get(), sub_grid.get(), lattice[0] ? lattice.data() : nullptr, sizeof(Site),
                                         sources.data(), destination, forward, back);
    });
    detail::require_sites(call, on, "sub_field", sub_field, detail::block_volume(sub_grid, lattice), sizeof(Site));
    return made;
}

/* The forward request gathers every rank's `field` into the root's `whole`. Other ranks may pass nullptr as `whole`. */
template <class Field, class Whole>
movement declare_gather_field(const grid &on, Field &&field, int root, Whole &&whole,
                              directions which = directions::forward, coordinates lattice = {})
{
    const char *call = "declare_gather_field";
    constexpr std::size_t site_bytes = sizeof(detail::site_t<Field>);
    void *source = detail::source(call, std::forward<Field>(field), which);
    void *destination = detail::address_of(std::forward<Whole>(whole));
    lattice = lattice[0] ? lattice : on.lattice();
    movement made = detail::declare_movement(on, which, {source}, {destination}, [&](auto forward, auto back) {
        return comm_declare_gather_field(on.get(), lattice[0] ? lattice.data() : nullptr, site_bytes, source, root,
                                         destination, forward, back);
    });
    detail::require_sites(call, on, "field", field, detail::block_volume(on, lattice), site_bytes);
    if (comm_rank(comm_grid_comm(on.get())) == root)
        detail::require_sites(call, on, "whole", whole, detail::volume(lattice, on.ndim()), site_bytes);
    return made;
}

} // namespace latcomm

#endif
