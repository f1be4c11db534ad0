/* Hashes, by which ranks can tell whether they hold equal values. */
#ifndef LC_HASH_H
#define LC_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Returns `hash` with `value` mixed in, using the mixing function of the SplitMix64 generator. */
static inline uint64_t lc_hash_value(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) + 0x9e3779b97f4a7c15U;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9U;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebU;
    return hash ^ (hash >> 31);
}

static inline uint64_t lc_hash_text(uint64_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = lc_hash_value(hash, (unsigned char)text[i]);
    return hash;
}

#endif
