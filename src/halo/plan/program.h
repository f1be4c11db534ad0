/* A halo exchange in one direction, as one rank's lists of messages and copy jobs. Nothing here communicates.
 *
 * A piece (box/box.h) is packed once, by the rank where it starts, and then travels as plain bytes, either straight to
 * its destination or through other ranks. That is why no schedule can change a result. Within a message, the pieces of
 * one ghost region lie together and form a section, which comm_halo_select keeps or leaves out as a whole. */
#ifndef LC_HALO_PROGRAM_H
#define LC_HALO_PROGRAM_H

#include "box/layout.h"

enum { LC_MAX_REGIONS = 3 * 3 * 3 * 3 * 3 * 3 - 1 };

/* Tells the planner which ranks share a host. `job` describes the ranks, and is passed to both functions. */
typedef struct {
    const void *job;
    int (*host_at)(const void *job, const int *coords);
    /* Lists the ranks of this rank's host, one for each call. It sets `coords` to the next rank's grid coordinates, or
     * returns false if none is left. The caller sets *cursor to 0 before the first call. */
    bool (*next_member)(const void *job, int *cursor, int *coords);
} lc_host_map_t;

/* The stages of COMM_HOST_MERGED: to the sending host's gateway, between the two gateways, and on from the receiving
 * host's gateway. Pieces that stay on their host travel during the first stage. */
enum { LC_STAGE_GATHER, LC_STAGE_BETWEEN_HOSTS, LC_STAGE_SPREAD };

/* A plan's options, checked and with their defaults filled in. */
typedef struct {
    lc_geometry_t geometry;
    lc_host_map_t hosts; /* only COMM_HOST_MERGED and `within_hosts` need it */
    comm_field_t *fields;
    int field_count;
    comm_parity_t parity;
    /* Where ghosts are stored. It is never COMM_GHOSTS_IN_PLACE: a plan with ghosts in place sets `in_place`, and this
     * member then applies to the ghosts that are copied rather than lent. */
    comm_ghosts_t ghosts;
    comm_schedule_t schedule;
    bool send_buffers, reversible, in_place, device, nccl, tune;
    /* Set under COMM_VERIFY or COMM_SHUFFLE. Ghosts then hold NaN from the start until their wait fills them. */
    bool defers_ghosts;
    bool moves_send_buffers; /* the send buffers' addresses may change from one exchange to the next */
    /* If set, ghosts whose owner is on another host are left out, as if they lay beyond an open edge. */
    bool within_hosts;
    comm_way_t ways[COMM_MAX_DIMS];
    int origin[COMM_MAX_DIMS], local[COMM_MAX_DIMS], lattice[COMM_MAX_DIMS];
    int *cuts; /* the memory that geometry.cuts points into */
    /* For each field, the copy of its table of places that its `places` points to. NULL if no field has a table. */
    int **tables;
    char label[96];
} lc_halo_spec_t;

typedef struct {
    int first, count;
} lc_span_t;

typedef struct {
    unsigned region;
    int message;
    /* If the section is received: the next section in its region's list, which begins at `first_arrival`, or -1. */
    int next_arrival;
    size_t bytes;
    lc_span_t jobs; /* the jobs that pack the section, if it is sent */
    /* The section's offset within its message. It changes with the selected faces. */
    size_t offset;
    /* The section's index among those of its message that could be lent, or -1 if it can't be lent. */
    int loan;
} lc_section_t;

typedef struct {
    bool is_send, loopback;
    int stage; /* a send waits for all receives of earlier stages */
    int peer[COMM_MAX_DIMS];
    /* The message's id, which is the same on both ends. A forward and a reverse message share a lane if they have the
     * same peer, id and `is_send`. */
    uint32_t id;
    int lane; /* an index into the plan's `lanes`, set by lc_halo_plan_build */
    size_t capacity;
    lc_span_t sections;
    int loan_count;
    /* The message's size with the faces that are now selected. It is 0 if the message is left out. */
    size_t bytes;
    /* If one plain copy of evenly spaced blocks packs the whole message, this is that job, and the backend may be able
     * to send straight from its source. Otherwise NULL. */
    const lc_job_t *whole;
} lc_halo_message_t;

/* An offer: a ghost region of a borrowing rank that equals one box of this rank's sites, so that it could be lent. */
typedef struct {
    lc_box_t ghosts;           /* the box, in the borrowing rank's coordinates */
    int source[COMM_MAX_DIMS]; /* the box's origin in this rank's coordinates */
    int region;
    int section; /* the section that sends the box, or -1 if this rank is itself the borrower */
} lc_lendable_t;

/* Says where a region's ghosts or send buffers lie, if they are part of a message's buffer. That saves a copy. */
typedef struct {
    int section;   /* the section that holds them, or -1 if they have memory of their own */
    size_t offset; /* their offset within that section */
} lc_alias_t;

typedef struct {
    unsigned faces;
    bool receives; /* some of this rank's ghosts in the region have an owner */
    bool is_whole; /* all of this rank's ghosts in the region have an owner */
    bool sends;    /* this rank owns some rank's ghosts in the region */
    lc_alias_t ghosts, send_buffers;
    /* The first of the received sections that fill the region's ghosts, or -1. Their `next_arrival` links the rest. */
    int first_arrival;
    lc_span_t local;        /* the jobs that copy within this rank, when the exchange starts */
    lc_span_t finish;       /* jobs that unpack arrived pieces, in an order that depends only on the geometry */
    const char *unlendable; /* why these ghosts can never be read in place, or NULL */
} lc_region_t;

typedef struct {
    lc_region_t *regions;        /* sorted by `faces` */
    lc_halo_message_t *messages; /* receives, then sends, each sorted by stage */
    lc_section_t *sections;
    lc_job_list_t list;
    /* Only if the plan has send buffers: for each region and field, the bounding box of the vectors that are sent. */
    lc_box_t *sent;
    /* Only for a plan with ghosts in place: the offers, sorted by message. Offers to this rank itself come last. */
    lc_lendable_t *offers;
    int offer_count, field_count, region_count, receive_count, message_count, section_count;
    int local_count; /* the number of pieces that are copied within this rank */
    unsigned selected;
} lc_program_t;

/* Jobs name memory by its index in a table of addresses, and the next three functions return such indices. The table
 * holds the fields, each region's ghosts, each region's send buffers, and then the sections. */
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

/* Builds this rank's program for the forward or the reverse exchange. It returns COMM_ERR_ARGUMENT if that needs more
 * than COMM_MAX_BOXES boxes, or COMM_ERR_MEMORY, and doesn't set comm_error(). Free the program even after a
 * failure. */
int lc_program_build(const lc_halo_spec_t *spec, bool reverse, lc_program_t *program);
void lc_program_free(lc_program_t *program);

/* Lays the messages out anew, with only the sections of the regions within `faces`. */
void lc_program_select(lc_program_t *program, unsigned faces);

static inline lc_box_t *lc_sent_vectors(const lc_program_t *program, int region, int field)
{
    return &program->sent[region * program->field_count + field];
}

#endif
