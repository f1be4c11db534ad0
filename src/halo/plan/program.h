/* A halo exchange in one direction, as one rank's lists of messages and copy jobs. Nothing here communicates.
 *
 * A piece (box/box.h) is packed once, by the rank where it starts, and then travels as plain bytes, either straight to
 * its destination or through other ranks. That is why no schedule can change a result. Within a message, the pieces of
 * one ghost region lie together and form a section, which comm_halo_select keeps or leaves out as a whole. */
#ifndef LC_HALO_PROGRAM_H
#define LC_HALO_PROGRAM_H

#include "box/layout.h"

enum { LC_MAX_REGIONS = 3 * 3 * 3 * 3 * 3 * 3 - 1 };

/* Which ranks share a host. `job` is passed to both functions. */
typedef struct {
    const void *job;
    int (*host_at)(const void *job, const int *coords);
    /* Gives the coordinates of the next rank on this rank's host, or returns false. *cursor starts at 0. */
    bool (*next_member)(const void *job, int *cursor, int *coords);
} lc_host_map_t;

/* The stages of COMM_HOST_MERGED. Pieces that stay on their host travel during the first. */
enum { LC_STAGE_GATHER, LC_STAGE_BETWEEN_HOSTS, LC_STAGE_SPREAD };

/* A plan's options, checked and with their defaults filled in. */
typedef struct {
    lc_geometry_t geometry;
    lc_host_map_t hosts; /* only COMM_HOST_MERGED and `within_hosts` need it */
    comm_field_t *fields;
    int field_count;
    comm_parity_t parity;
    /* Never COMM_GHOSTS_IN_PLACE; for a plan in place, it says where the ghosts that are copied go. */
    comm_ghosts_t ghosts;
    comm_schedule_t schedule;
    bool send_buffers, reversible, in_place, device, nccl, tune;
    bool defers_ghosts;      /* under COMM_VERIFY or COMM_SHUFFLE: ghosts hold NaN until their wait fills them */
    bool moves_send_buffers; /* they may change their address from one exchange to the next */
    bool within_hosts;       /* sites that another host owns are left out, as if they lay beyond an open edge */
    comm_way_t ways[COMM_MAX_DIMS];
    int origin[COMM_MAX_DIMS], local[COMM_MAX_DIMS], lattice[COMM_MAX_DIMS];
    int *cuts;    /* the memory that geometry.cuts points into */
    int **tables; /* by field: the copies that their `places` point to; NULL if none has a table */
    char label[96];
} lc_halo_spec_t;

typedef struct {
    int first, count;
} lc_span_t;

typedef struct {
    unsigned region;
    int message;
    int next_arrival; /* the next section that the same region waits for, or -1 */
    size_t bytes;
    lc_span_t jobs; /* the jobs that fill it, if it is sent */
    size_t offset;  /* within its message, which depends on the selected faces */
    int loan;       /* its index among the sections of its message that could be read in place, or -1 */
} lc_section_t;

typedef struct {
    bool is_send, loopback;
    int stage; /* a send waits for all receives of earlier stages */
    int peer[COMM_MAX_DIMS];
    uint32_t id; /* the same on both ends; a reverse message with the same peer and id shares the lane */
    int lane;    /* set by lc_halo_plan_build */
    size_t capacity;
    lc_span_t sections;
    int loan_count;
    size_t bytes;          /* with the selected faces; 0 if the message is left out */
    const lc_job_t *whole; /* its only job, if that is a plain copy of blocks at one stride; else NULL */
} lc_halo_message_t;

/* A ghost region of some rank that equals one box of this rank's sites, so that it could be read in place. */
typedef struct {
    lc_box_t ghosts;           /* in that rank's coordinates */
    int source[COMM_MAX_DIMS]; /* the box's origin in this rank's coordinates */
    int region;
    int section; /* -1 if that rank is this one */
} lc_lendable_t;

/* Says that a region's ghosts or send buffers are part of a message, which saves a copy. */
typedef struct {
    int section;   /* -1 if they have memory of their own instead */
    size_t offset; /* within the section */
} lc_alias_t;

typedef struct {
    unsigned faces;
    bool receives; /* some of this rank's ghosts in the region have an owner */
    bool is_whole; /* all of them have */
    bool sends;    /* this rank owns some rank's ghosts in the region */
    lc_alias_t ghosts, send_buffers;
    int first_arrival;      /* the first of the sections that the region waits for, or -1 */
    lc_span_t local;        /* jobs that copy within this rank, at the start */
    lc_span_t finish;       /* jobs that unpack arrived pieces, in an order that depends only on the geometry */
    const char *unlendable; /* why these ghosts can never be read in place, or NULL */
} lc_region_t;

typedef struct {
    lc_region_t *regions;        /* sorted by `faces` */
    lc_halo_message_t *messages; /* receives, then sends, each sorted by stage */
    lc_section_t *sections;
    lc_job_list_t list;
    lc_box_t *sent; /* by region and field, if there are send buffers: the bounding box of the vectors that are sent */
    lc_lendable_t *offers; /* only in place: sorted by message, and those to this rank itself come last */
    int offer_count, field_count, region_count, receive_count, message_count, section_count;
    int local_count; /* of the pieces that are copied within this rank */
    unsigned selected;
} lc_program_t;

/* Jobs name memory by its index in a table of addresses. The table holds the fields, each region's ghosts, each
 * region's send buffers, and then the sections. */
static inline int lc_ghost_buffer(const lc_program_t *program, int region, int field)
{
    return (1 + region) * program->field_count + field;
}

static inline int lc_send_buffer(const lc_program_t *program, int region, int field)
{
    return lc_ghost_buffer(program, program->region_count + region, field);
}

static inline int lc_section_buffer(const lc_program_t *program, int section)
{
    return lc_send_buffer(program, program->region_count, 0) + section;
}

static inline bool lc_is_selected(const lc_program_t *program, unsigned region)
{
    return (region & ~program->selected) == 0;
}

static inline bool lc_schedule_forwards(comm_schedule_t schedule)
{
    return schedule == COMM_STAGED || schedule == COMM_HOST_MERGED;
}

/* Returns COMM_ERR_ARGUMENT for more than COMM_MAX_BOXES, or COMM_ERR_MEMORY, and leaves comm_error() alone. Free the
 * program even after a failure. */
int lc_program_build(const lc_halo_spec_t *spec, bool reverse, lc_program_t *program);
void lc_program_free(lc_program_t *program);

/* Lays the messages out anew, with only the sections of the regions within `faces`. */
void lc_program_select(lc_program_t *program, unsigned faces);

static inline lc_box_t *lc_sent_vectors(const lc_program_t *program, int region, int field)
{
    return &program->sent[region * program->field_count + field];
}

#endif
