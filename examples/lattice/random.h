/* Counter-based random numbers: a stream is a function of the seed, a global site and a step, so it is the same
 * whichever rank draws it. */
#ifndef LATTICE_RANDOM_H
#define LATTICE_RANDOM_H

#include "su3.h"

#include <stdint.h>

typedef struct {
    uint64_t seed;
    /* Philox's counter: the block's number in the stream, the step, and two words for the site. */
    uint32_t counter[4];
    uint32_t block[4];
    int words_left;
} random_t;

random_t random_stream(uint64_t seed, uint64_t global_site, uint32_t step);

/* Draws a number uniformly from (0, 1), without either end. */
double random_uniform(random_t *random);

/* Draws a point uniformly from the unit disk, without its centre. */
complex_t random_in_disk(random_t *random);

/* Draws an SU(3) matrix from the Haar measure. */
su3_t random_su3(random_t *random);

/* The Philox4x32-10 block function of Salmon, Moraes, Dror and Shaw. */
void philox(uint64_t key, const uint32_t *counter, uint32_t *block);

/* The natural logarithm of a positive number, with the same bits on every machine. The C library's last bit depends on
 * its version and on the processor, and one such bit would fork a Markov chain. */
double portable_log(double x);

#endif
