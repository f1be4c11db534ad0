/* Maps keys to the backend's tags. The range of tags is cut into sixteenths. The first is for envelopes, the backend's
 * own use, set-up and collectives. The second is for lanes. The next two are for users' messages with no displacement,
 * and the other twelve for users' messages with one. */
#include "path/paths.h"

#include <stdlib.h>

enum {
    NEAR_4D = 9 * 9 * 9 * 9,         /* how many displacements lie within 4 steps in each of four dimensions */
    NEAR_6D = 3 * 3 * 3 * 3 * 3 * 3, /* how many lie within 1 step in each of six dimensions */
    SETUP_TAGS = 16,
    BLOCKING_TAGS = 256
};

/* Returns the index of a displacement among all those that go at most `reach` steps in each of the first `ndim`
 * dimensions, and none in the rest. Returns -1 if it isn't one of them. */
static int near_code(const int *displacement, int ndim, int reach)
{
    int code = 0;
    for (int dim = 0; dim < COMM_MAX_DIMS; dim++) {
        if (abs(displacement[dim]) > (dim < ndim ? reach : 0))
            return -1;
        if (dim < ndim)
            code = code * (2 * reach + 1) + displacement[dim] + reach;
    }
    return code;
}

static int within(int64_t first, int64_t end, int64_t index)
{
    return first + index < end ? (int)(first + index) : -1;
}

static int displaced_tag(lc_key_t key, int64_t first, int64_t end)
{
    int displacement[COMM_MAX_DIMS];
    lc_key_displacement(key, displacement);
    int code = near_code(displacement, 4, 4);
    if (code < 0) {
        code = near_code(displacement, COMM_MAX_DIMS, 1);
        if (code < 0)
            return -1;
        code += NEAR_4D;
    }
    int64_t tags_that_fit = (end - first) / (NEAR_4D + NEAR_6D);
    return key.tag < tags_that_fit ? (int)(first + (int64_t)key.tag * (NEAR_4D + NEAR_6D) + code) : -1;
}

int lc_tag_of(const comm_t *comm, lc_key_t key)
{
    if (!comm->family->backend.matches || !comm->channel || key.context & LC_KEY_CHECKSUM)
        return -1;
    int64_t sixteenth = comm->family->backend.limits.tags / 16;
    switch (LC_KEY_SPACE(key)) {
    case LC_SPACE_USER:
        return key.address ? displaced_tag(key, 4 * sixteenth, 16 * sixteenth)
                           : within(2 * sixteenth, 4 * sixteenth, key.tag);
    case LC_SPACE_LANE:
        return within(sixteenth, 2 * sixteenth, key.tag);
    case LC_SPACE_DECLARED:
        return within(BLOCKING_TAGS, sixteenth, key.tag);
    case LC_SPACE_BLOCKING:
        return within(SETUP_TAGS, BLOCKING_TAGS, key.tag);
    default:
        return within(COMM_BACKEND_LAST_OWN_TAG + 1, SETUP_TAGS, LC_KEY_SPACE(key) - LC_SPACE_SETUP);
    }
}

bool lc_key_of_tag(const comm_t *comm, int tag, lc_key_t *key)
{
    int sixteenth = comm->family->backend.limits.tags / 16;
    *key = (lc_key_t){.tag = (uint32_t)(tag - 2 * sixteenth), .context = comm->context};
    if (tag < 4 * sixteenth)
        return tag >= 2 * sixteenth;
    int code = (tag - 4 * sixteenth) % (NEAR_4D + NEAR_6D);
    int ndim = code < NEAR_4D ? 4 : COMM_MAX_DIMS, reach = code < NEAR_4D ? 4 : 1;
    int displacement[COMM_MAX_DIMS];
    code %= NEAR_4D;
    for (int dim = ndim - 1; dim >= 0; dim--, code /= 2 * reach + 1)
        displacement[dim] = code % (2 * reach + 1) - reach;
    key->address = lc_displacement_digits(displacement, ndim);
    key->tag = (uint32_t)((tag - 4 * sixteenth) / (NEAR_4D + NEAR_6D));
    return true;
}

uint32_t lc_lane_tag_limit(const comm_t *comm)
{
    return comm->family->backend.matches && comm->channel ? (uint32_t)lc_backend_limits(comm)->tags / 16 : 0;
}
