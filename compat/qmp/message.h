/* One QMP send or receive. Callers of these functions must hold QMP's lock. */
#ifndef LC_QMP_MESSAGE_H
#define LC_QMP_MESSAGE_H

#include "allocator.h"
#include "memory.h"

/* latcomm's tags for QMP's messages. QMP matches messages in three separate queues: those addressed by node number,
 * those sent forward along an axis, and those sent backward. LOCAL_COPY is for the messages to itself by which a node
 * copies device memory. */
enum { BY_NODE, FORWARD, BACKWARD, LOCAL_COPY };

typedef struct lc_qmp_message {
    comm_request_t *request; /* NULL once QMP has ended */
    bool is_send;
    bool is_empty;
    bool started;
    bool is_staged;  /* the message travels through a contiguous copy, `staging` */
    bool may_detach; /* a large send whose wait may end before it has arrived; see message.c */
    /* When a test first found the message incomplete since its start, in nanoseconds, or 0 if none has yet. */
    int64_t awaited_since;
    int peer, queue;
    QMP_comm_t comm;
    char *base;
    /* If the message isn't staged, its data starts this many bytes after `base`. */
    ptrdiff_t offset;
    /* The description of the message's memory. It is kept only if the message is staged, or might become staged after a
     * change of address, and is NULL otherwise. */
    QMP_msgmem_t memory;
    QMP_mem_t *staging; /* the contiguous copy of a staged message; it exists only while the message is started */
    struct lc_qmp_message *next, **previous;
} lc_qmp_message_t;

/* Declares the message's latcomm request for `memory`. The caller must have set is_send, peer, queue and comm. */
void lc_qmp_message_declare(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory);
void lc_qmp_message_rebind(const char *call, lc_qmp_message_t *message, void *base);
void lc_qmp_message_free(const char *call, lc_qmp_message_t *message);

void lc_qmp_message_start(const char *call, lc_qmp_message_t *message);
bool lc_qmp_message_test(const char *call, lc_qmp_message_t *message);
void lc_qmp_message_wait(const char *call, lc_qmp_message_t *message);

#endif
