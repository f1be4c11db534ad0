/* Lets C++ write &COMM_HALO(...) as the argument of a call, as C does.
 *
 * In C++ the struct is a temporary, which is gone at the end of the statement. So don't keep its address. The address
 * of a COMM_FIELD or a COMM_PIECE can't be taken in this way, because their addresses are meant to be kept in other
 * structs. */
#ifndef COMM_LITERALS_H
#define COMM_LITERALS_H

#include "communicator.h"
#include "placement.h"
#include "redistribute.h"
#include "threads.h"

#ifdef __cplusplus

#ifdef __clang__
#define LC_LIFETIME_BOUND [[clang::lifetimebound]]
#else
#define LC_LIFETIME_BOUND
#endif

#define LC_ADDRESS_OF_LITERAL(type)                                                                                    \
    extern "C++" inline const type *operator&(type &&literal LC_LIFETIME_BOUND) noexcept                               \
    {                                                                                                                  \
        return &literal;                                                                                               \
    }

#else
#define LC_ADDRESS_OF_LITERAL(type)
#endif

LC_ADDRESS_OF_LITERAL(comm_options_t)
LC_ADDRESS_OF_LITERAL(comm_grid_options_t)
LC_ADDRESS_OF_LITERAL(comm_placement_options_t)
LC_ADDRESS_OF_LITERAL(comm_halo_options_t)
LC_ADDRESS_OF_LITERAL(comm_collective_t)
LC_ADDRESS_OF_LITERAL(comm_redistribution_options_t)
LC_ADDRESS_OF_LITERAL(comm_shift_options_t)
LC_ADDRESS_OF_LITERAL(comm_gather_sites_options_t)
LC_ADDRESS_OF_LITERAL(comm_threads_t)

#endif
