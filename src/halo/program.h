/* A halo exchange as one rank's lists of messages and copy jobs. Pure: nothing here communicates.
 *
 * A piece is packed once, by the rank where it starts, and then travels as bytes: straight to its end, or by stages. So
 * no schedule can change a result. The pieces of one region in one message form a parcel, the unit that is selected. */
#ifndef LC_HALO_PROGRAM_H
#define LC_HALO_PROGRAM_H

#include "box/layout.h"

/* Checked options, with defaults filled in. */
typedef struct {
    lc_geometry_t geometry;
    comm_field_t *fields;
    int field_count;
    comm_parity_t parity;
    comm_ghosts_t ghosts;
    comm_schedule_t schedule;
    bool send_buffers, device, nccl;
    bool in_place;    /* `ghosts` then says where those go that aren't lent */
    bool late_ghosts; /* no ghost is written before its wait */
} lc_halo_spec_t;

typedef struct {
    int first, count;
} lc_span_t;

typedef struct {
    unsigned region;
    int message;
    int next_arrival; /* see lc_region_t */
    size_t bytes;
    lc_span_t jobs; /* fill it, if it is sent */
    size_t offset;  /* in its message, with the faces that are selected */
    int loan;       /* among its message's; -1 unless its receiver could read it in place */
    bool lent;      /* for the one who runs the program */
} lc_parcel_t;

typedef struct {
    bool is_send, loopback;
    int stage;
    int peer[COMM_MAX_DIMS];
    uint32_t id; /* the same on both ends, and for the reverse exchange's message that can share its lane */
    size_t capacity;
    lc_span_t parcels;
    int loan_count;
    size_t bytes;          /* with the faces that are selected; 0 if the message is left out */
    const lc_job_t *whole; /* its only job, if that copies runs at one stride */
    /* For the one who runs the program: */
    int lane;
    comm_route_kind_t route;
    bool pending;
} lc_halo_message_t;

/* A whole region of some rank's ghosts that is this rank's sites as they are. */
typedef struct {
    lc_box_t ghosts;           /* in that rank's coordinates */
    int source[COMM_MAX_DIMS]; /* their origin in this rank's */
    int region;
    int parcel; /* -1 if that rank is this one */
} lc_offer_t;

/* Where a region's dense arrays, one per field, lie within a parcel. */
typedef struct {
    int parcel; /* -1 if they have memory of their own */
    size_t offset;
} lc_lodging_t;

typedef struct {
    unsigned faces;
    bool receives, sends; /* whether any of this rank's ghosts there have an owner, and whether it owns any rank's */
    lc_box_t sent;        /* around its sites that are such ghosts */
    lc_lodging_t ghosts, send_buffers;
    int first_arrival;         /* the parcels that `finish` reads, linked by next_arrival and ended by -1 */
    lc_span_t local;           /* jobs that need no message */
    lc_span_t finish;          /* jobs for pieces that end here, in an order that only the geometry decides */
    const char *unlendable;    /* in place: why these ghosts are always a copy, or NULL */
    bool pending, borrows_own; /* for the one who runs the program */
} lc_region_t;

typedef struct {
    lc_region_t *regions;        /* by rising `faces` */
    lc_halo_message_t *messages; /* receives, then sends, each by rising stage */
    lc_parcel_t *parcels;
    lc_job_list_t list;
    lc_offer_t *offers; /* in place: by message, then those to this rank */
    int offer_count, field_count, region_count, receive_count, message_count, parcel_count;
    unsigned selected;
} lc_program_t;

/* Jobs name these buffers: the fields, then the following. */
static inline int lc_ghost_buffer(const lc_program_t *program, int region, int field)
{
    return (1 + region) * program->field_count + field;
}

static inline int lc_send_buffer(const lc_program_t *program, int region, int field)
{
    return lc_ghost_buffer(program, program->region_count + region, field);
}

static inline int lc_parcel_buffer(const lc_program_t *program, int parcel)
{
    return lc_send_buffer(program, program->region_count, 0) + parcel;
}

static inline bool lc_is_selected(const lc_program_t *program, unsigned region)
{
    return (region & ~program->selected) == 0;
}

/* Sets no message: COMM_ERR_ARGUMENT means more than COMM_MAX_BOXES, and COMM_ERR_MEMORY is the only other failure.
 * Free the program either way. */
int lc_program_build(const lc_halo_spec_t *spec, bool reverse, lc_program_t *program);
void lc_program_free(lc_program_t *program);

/* Closes up the parcels of the regions within `faces`. */
void lc_program_select(lc_program_t *program, unsigned faces);

/* The box of each field's own array. */
lc_box_t lc_array_box(const lc_halo_spec_t *spec);

#endif
