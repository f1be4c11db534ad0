/* One send or receive. Its functions expect the lock to be held. */
#ifndef LC_QMP_MESSAGE_H
#define LC_QMP_MESSAGE_H

#include "memory.h"

/* QMP matches messages in these three queues, which are latcomm's tags. The last tag is for copies within a node. */
enum { BY_NODE, FORWARD, BACKWARD, LOCAL_COPY };

typedef struct lc_qmp_message {
    comm_request_t *request; /* NULL once QMP has ended */
    bool is_send;
    bool is_empty;
    bool started;
    bool may_be_left;      /* to finish alone, if it is slow to */
    int64_t awaited_since; /* 0 until a test of this start has failed */
    int peer, queue;
    QMP_comm_t comm;
    char *base;
    ptrdiff_t offset; /* of the request's buffer from `base`, if it is not staged */
    /* Set if the bytes pass through a dense copy. */
    QMP_msgmem_t memory;
    char *staging;
    struct lc_qmp_message *next, **previous;
} lc_qmp_message_t;

/* The caller has set is_send, peer, queue and comm. False if there is no room. */
bool lc_qmp_message_declare(const char *call, lc_qmp_message_t *message, QMP_msgmem_t memory);
void lc_qmp_message_rebind(const char *call, lc_qmp_message_t *message, void *base);
void lc_qmp_message_free(const char *call, lc_qmp_message_t *message);

void lc_qmp_message_start(const char *call, lc_qmp_message_t *message);
bool lc_qmp_message_test(const char *call, lc_qmp_message_t *message);
void lc_qmp_message_wait(const char *call, lc_qmp_message_t *message);

#endif
