#include "message/key.h"

#include "base/error.h"

void lc_key_displacement(lc_key_t key, int displacement[COMM_MAX_DIMS])
{
    uint64_t digits = key.address & (((uint64_t)1 << LC_DISPLACEMENT_BITS) - 1);
    for (int dim = 0; dim < COMM_MAX_DIMS; dim++, digits /= LC_DISPLACEMENT_BASE) {
        int digit = (int)(digits % LC_DISPLACEMENT_BASE);
        displacement[dim] = digit > COMM_MAX_DISPLACEMENT ? digit - LC_DISPLACEMENT_BASE : digit;
    }
}

void lc_key_describe(lc_key_t key, bool negate, char *text, size_t capacity)
{
    int displacement[COMM_MAX_DIMS];
    lc_key_displacement(key, displacement);
    int shown = COMM_MAX_DIMS;
    while (shown && !displacement[shown - 1])
        shown--;
    if (shown && shown < 4)
        shown = 4;
    for (int dim = 0; dim < shown; dim++)
        lc_append(text, capacity, "%s%d%s", dim ? "," : ", displacement (",
                  negate ? -displacement[dim] : displacement[dim], dim == shown - 1 ? ")" : "");
    if (LC_KEY_SPACE(key) == LC_SPACE_USER)
        lc_append(text, capacity, ", tag %u", key.tag);
}
