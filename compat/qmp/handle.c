/* Message handles. A handle is one message, or a "multiple": a list of other handles, which are its parts. */
#include "message.h"

#include "spares.h"

struct QMP_msghandle_struct {
    QMP_msghandle_t first; /* in a multiple, its first part; in any other handle, the handle itself */
    QMP_msghandle_t next;  /* the next part of the same multiple */
    bool is_multiple, is_part;
    lc_qmp_message_t message;
};

static lc_qmp_spares_t spares;

static QMP_msghandle_t given(const char *call, QMP_msghandle_t handle)
{
    if (!handle)
        lc_qmp_die(call, "the handle is NULL");
    return handle;
}

/* Loops over the parts of a multiple. Given any other handle, even one that is part of a multiple, it visits only that
 * handle. */
#define EACH_PART(part, handle)                                                                                        \
    for (QMP_msghandle_t part = given(__func__, handle)->first; part; part = (handle)->is_multiple ? part->next : NULL)

static QMP_msghandle_t create(const char *call, bool is_multiple)
{
    QMP_msghandle_t handle = lc_qmp_spare_take(call, &spares, sizeof *handle);
    if (handle) {
        handle->first = is_multiple ? NULL : handle;
        handle->next = NULL;
        handle->is_multiple = is_multiple;
        handle->is_part = false;
    }
    return handle;
}

static QMP_msghandle_t declare(const char *call, QMP_comm_t comm, QMP_msgmem_t memory, bool is_send, int node,
                               int queue)
{
    if (node < 0 || node >= lc_qmp_given(call, comm)->nodes)
        lc_qmp_die(call, "the node is %d, but the nodes are 0 to %d", node, lc_qmp_given(call, comm)->nodes - 1);
    if (!memory)
        lc_qmp_die(call, "the message memory is NULL");
    QMP_msghandle_t handle = create(call, false);
    if (!handle)
        return NULL;
    handle->message.comm = comm;
    handle->message.is_send = is_send;
    handle->message.peer = node;
    handle->message.queue = queue;
    lc_qmp_lock();
    lc_qmp_message_declare(call, &handle->message, memory);
    lc_qmp_unlock();
    return handle;
}

QMP_msghandle_t QMP_comm_declare_send_to(QMP_comm_t comm, QMP_msgmem_t memory, int node, int priority)
{
    (void)priority;
    return declare("QMP_declare_send_to", comm, memory, true, node, BY_NODE);
}

QMP_msghandle_t QMP_comm_declare_receive_from(QMP_comm_t comm, QMP_msgmem_t memory, int node, int priority)
{
    (void)priority;
    return declare("QMP_declare_receive_from", comm, memory, false, node, BY_NODE);
}

QMP_msghandle_t QMP_comm_declare_send_relative(QMP_comm_t comm, QMP_msgmem_t memory, int axis, int sign, int priority)
{
    (void)priority;
    const char *call = "QMP_declare_send_relative";
    return declare(call, comm, memory, true, lc_qmp_neighbour(call, comm, axis, sign), sign > 0 ? FORWARD : BACKWARD);
}

QMP_msghandle_t QMP_comm_declare_receive_relative(QMP_comm_t comm, QMP_msgmem_t memory, int axis, int sign,
                                                  int priority)
{
    (void)priority;
    const char *call = "QMP_declare_receive_relative";
    return declare(call, comm, memory, false, lc_qmp_neighbour(call, comm, axis, sign), sign > 0 ? BACKWARD : FORWARD);
}

QMP_msghandle_t QMP_declare_send_to(QMP_msgmem_t memory, int node, int priority)
{
    return QMP_comm_declare_send_to(lc_qmp.by_default, memory, node, priority);
}

QMP_msghandle_t QMP_declare_receive_from(QMP_msgmem_t memory, int node, int priority)
{
    return QMP_comm_declare_receive_from(lc_qmp.by_default, memory, node, priority);
}

QMP_msghandle_t QMP_declare_send_relative(QMP_msgmem_t memory, int axis, int sign, int priority)
{
    return QMP_comm_declare_send_relative(lc_qmp.by_default, memory, axis, sign, priority);
}

QMP_msghandle_t QMP_declare_receive_relative(QMP_msgmem_t memory, int axis, int sign, int priority)
{
    return QMP_comm_declare_receive_relative(lc_qmp.by_default, memory, axis, sign, priority);
}

QMP_msghandle_t QMP_declare_multiple(QMP_msghandle_t parts[], int count)
{
    if (count < 0 || (count && !parts))
        lc_qmp_die(__func__, "there are %d handles, at %p", count, (void *)parts);
    QMP_msghandle_t multiple = create(__func__, true);
    if (!multiple)
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!parts[i] || parts[i]->is_part)
            lc_qmp_die(__func__, "handle %d is %s", i, parts[i] ? "already part of a multiple" : "NULL");
        parts[i]->is_part = true;
    }
    QMP_msghandle_t *end = &multiple->first;
    for (int i = 0; i < count; i++) {
        for (*end = parts[i]->first; *end;)
            end = &(*end)->next;
        if (parts[i]->is_multiple)
            lc_qmp_spare_give(&spares, parts[i]);
    }
    return multiple;
}

QMP_msghandle_t QMP_declare_send_recv_pairs(QMP_msghandle_t parts[], int count)
{
    return QMP_declare_multiple(parts, count);
}

void QMP_free_msghandle(QMP_msghandle_t handle)
{
    if (!handle)
        return;
    if (handle->is_part)
        lc_qmp_die(__func__, "the handle is part of a multiple; free only the multiple");
    lc_qmp_lock();
    for (QMP_msghandle_t part = handle->first, next = NULL; part; part = next) {
        next = part->next;
        lc_qmp_message_free(__func__, &part->message);
        if (part != handle)
            lc_qmp_spare_give(&spares, part);
    }
    lc_qmp_unlock();
    lc_qmp_spare_give(&spares, handle);
}

static QMP_status_t rebind(const char *call, QMP_msghandle_t handle, void *const *bases, int count)
{
    int messages = 0;
    EACH_PART (part, given(call, handle))
        messages++;
    if (messages != count)
        lc_qmp_die(call, "there are %d addresses for %d messages", count, messages);
    lc_qmp_lock();
    QMP_msghandle_t part = handle->first;
    for (int i = 0; i < count; i++, part = part->next)
        lc_qmp_message_rebind(call, &part->message, bases[i]);
    lc_qmp_unlock();
    return QMP_SUCCESS;
}

QMP_status_t QMP_change_address(QMP_msghandle_t handle, void *base)
{
    return rebind(__func__, handle, &base, 1);
}

QMP_status_t QMP_change_address_multiple(QMP_msghandle_t handle, void *bases[], int count)
{
    return rebind(__func__, handle, bases, count);
}

QMP_status_t QMP_clear_to_send(QMP_msghandle_t handle, QMP_clear_to_send_t state)
{
    (void)state;
    given(__func__, handle);
    return QMP_SUCCESS;
}

QMP_status_t QMP_start(QMP_msghandle_t handle)
{
    int64_t began = lc_qmp_enter();
    EACH_PART (part, handle)
        lc_qmp_message_start(__func__, &part->message);
    return lc_qmp_leave(began);
}

QMP_status_t QMP_wait(QMP_msghandle_t handle)
{
    int64_t began = lc_qmp_enter();
    EACH_PART (part, handle)
        lc_qmp_message_wait(__func__, &part->message);
    return lc_qmp_leave(began);
}

QMP_bool_t QMP_is_complete(QMP_msghandle_t handle)
{
    int64_t began = lc_qmp_enter();
    bool complete = true;
    EACH_PART (part, handle)
        complete = complete && lc_qmp_message_test(__func__, &part->message);
    /* Let other threads take the lock, which a thread that tests in a loop would otherwise hardly ever lose. */
    if (!complete && lc_qmp.threaded)
        lc_qmp_let_others_in(0);
    lc_qmp_leave(began);
    return complete;
}

QMP_status_t QMP_wait_all(QMP_msghandle_t handles[], int count)
{
    for (int i = 0; i < count; i++)
        QMP_wait(handles[i]);
    return QMP_SUCCESS;
}
