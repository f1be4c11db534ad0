/* latcomm: halo exchange and global sums for lattice codes. Include this header alone; it is valid C11 and C++17. The
 * parts below are the reference, and comm/base.h states the conventions that hold in all of them. comm.hpp adds RAII
 * classes and exceptions for C++. docs/architecture.md has a glossary. */
#ifndef COMM_H
#define COMM_H

#include "comm/base.h"
#include "comm/collective.h"
#include "comm/communicator.h"
#include "comm/exact.h"
#include "comm/grid.h"
#include "comm/halo.h"
#include "comm/literals.h"
#include "comm/message.h"
#include "comm/placement.h"
#include "comm/redistribute.h"
#include "comm/threads.h"
#include "comm/trace.h"

#endif
