/* One send or receive. The caller of these functions holds the lock. */
#ifndef LC_QMP_MESSAGE_H
#define LC_QMP_MESSAGE_H

#include "allocator.h"
#include "memory.h"

/* QMP matches messages in three queues, which become latcomm's tags. A fourth tag serves copies within a node. */
enum { BY_NODE, FORWARD, BACKWARD, LOCAL_COPY };

typedef struct lc_qmp_message {
    comm_request_t *request; /* NULL once QMP has ended */
    bool is_send;
    bool is_empty;
    bool started;
    bool is_staged;        /* it passes through a contiguous copy */
    bool may_detach;       /* a large send whose wait may end before it has arrived; see message.c */
    int64_t awaited_since; /* the time of the first test since the start that found it incomplete, or 0 */
    int peer, queue;
    QMP_comm_t comm;
    char *base;
    ptrdiff_t offset;    /* from `base` to the request's buffer, if the message isn't staged */
    QMP_msgmem_t memory; /* NULL unless the message is staged, or may be at another address */
    QMP_mem_t *staging;  /* the copy, while the message is started */
    struct lc_qmp_message *next, **previous;
} lc_qmp_message_t;

/* The caller has set is_send, peer, queue and comm. */
void lc_qmp_message_declare(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory);
void lc_qmp_message_rebind(const char *call, lc_qmp_message_t *message, void *base);
void lc_qmp_message_free(const char *call, lc_qmp_message_t *message);

void lc_qmp_message_start(const char *call, lc_qmp_message_t *message);
bool lc_qmp_message_test(const char *call, lc_qmp_message_t *message);
void lc_qmp_message_wait(const char *call, lc_qmp_message_t *message);

#endif
