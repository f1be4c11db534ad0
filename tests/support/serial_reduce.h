/* What a reduction must give, worked out one element at a time and with none of the library's code. */
#ifndef SERIAL_REDUCE_H
#define SERIAL_REDUCE_H

#include "comm.h"

size_t serial_element_bytes(const comm_collective_t *what);
bool serial_is_defined(comm_type_t type, comm_op_t op);

/* A seeded element. Ties, zeros of both signs, infinities and NaNs are among them. */
void serial_element(const comm_collective_t *what, uint64_t seed, char *element);

/* Combines one element from each rank, in pairs and then pairs of pairs, into the first. */
void serial_reduce(const comm_collective_t *what, char *elements, int ranks);

/* A user's operator on elements of whole 64-bit words, which neither commutes nor associates. */
void serial_scramble(void *left, const void *right, size_t count, void *element_bytes);

#endif
