/* latcomm for C++17: comm.h with owners, exceptions and deduced types. Include this header alone. It needs no library
 * of its own, and the C headers remain the reference for what each call does. docs/cpp.md is the manual. */
#ifndef COMM_HPP
#define COMM_HPP

#include "comm/communicator.hpp"
#include "comm/error.hpp"
#include "comm/exact.hpp"
#include "comm/grid.hpp"
#include "comm/halo.hpp"
#include "comm/options.hpp"
#include "comm/redistribute.hpp"
#include "comm/request.hpp"
#include "comm/types.hpp"

#endif
