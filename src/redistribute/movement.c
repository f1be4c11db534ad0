#include "redistribute/movement.h"

#include "core/error.h"
#include "redistribute/movement_request.h"

#include <stdlib.h>

int lc_movement_begin(const lc_movement_t *movement)
{
    if (movement->forward)
        *movement->forward = NULL;
    if (movement->back)
        *movement->back = NULL;
    if (!movement->forward && !movement->back)
        return lc_fail(movement->comm, COMM_ERR_ARGUMENT, movement->call, "forward and back are both NULL");
    return COMM_OK;
}

int lc_movement_add(lc_movement_t *movement, const lc_part_t *part)
{
    lc_part_t *parts = lc_make_room(movement->parts, sizeof *parts, movement->part_count, &movement->part_capacity);
    if (!parts)
        return lc_out_of_memory(movement->comm, movement->call);
    movement->parts = parts;
    parts[movement->part_count++] = *part;
    return COMM_OK;
}

/* Orders parts by the rank that holds them, then by the rank that wants them, and then by `order`. That puts the parts
 * of one message together. It also means that `back` does a rank's additions in the order of their senders' ranks. */
static int compare_parts(const void *left, const void *right)
{
    const lc_part_t *a = left, *b = right;
    for (int side = LC_HELD; side <= LC_WANTED; side++)
        if (a->ends[side].rank != b->ends[side].rank)
            return a->ends[side].rank - b->ends[side].rank;
    return (a->order > b->order) - (a->order < b->order);
}

int lc_movement_declare(lc_movement_t *movement, int status)
{
    if (status == COMM_OK && movement->parts)
        qsort(movement->parts, (size_t)movement->part_count, sizeof *movement->parts, compare_parts);
    if (movement->forward)
        COMM_TRY(lc_movement_request_create(movement, LC_HELD, status, movement->forward));
    if (!movement->back)
        return COMM_OK;
    status = lc_movement_request_create(movement, LC_WANTED, status, movement->back);
    if (status != COMM_OK && movement->forward) {
        comm_request_free(*movement->forward);
        *movement->forward = NULL;
    }
    return status;
}
