/* The lists are delivered in two phases. First a notice with each list's asker and length is relayed to the list's
 * owner. That takes a logarithmic number of steps, one for each bit of the distance between the two ranks. The owners
 * then know which lists to expect, and the lists themselves go straight to them. */
#include "redistribute/site_lists.h"

#include "bootstrap/agree.h"
#include "box/layout.h"

#include <stdlib.h>

typedef struct {
    int asker, owner, count;
} notice_t;

typedef struct {
    notice_t *notices;
    size_t count;
} notices_t;

bool lc_site_lists_add(lc_site_lists_t *lists, lc_site_list_t list)
{
    lc_site_list_t *grown = lc_make_room(lists->lists, sizeof list, lists->count, &lists->capacity);
    if (!grown)
        return false;
    lists->lists = grown;
    grown[lists->count++] = list;
    return true;
}

void lc_site_lists_free(lc_site_lists_t *lists)
{
    free(lists->lists);
    free(lists->sites);
}

static int send_and_receive(comm_t *comm, const char *call, int64_t step, comm_buffer_t out, comm_buffer_t in)
{
    lc_setup_message_t messages[] = {{LC_RECV, (int)((comm->rank - step + comm->size) % comm->size), in},
                                     {LC_SEND, (int)((comm->rank + step) % comm->size), out}};
    return lc_setup_run(comm, call, LC_SPACE_SETUP, messages, 2);
}

/* Moves to the front of the array the notices that stay on this rank in this step, and returns their number. A notice
 * stays if the bit `step` is clear in the distance from this rank to its owner. */
static size_t keep_in_front(const comm_t *comm, int64_t step, const notices_t *held)
{
    size_t staying = 0;
    for (size_t i = 0; i < held->count; i++) {
        notice_t notice = held->notices[i];
        if (((int64_t)notice.owner - comm->rank + comm->size) % comm->size & step)
            continue;
        held->notices[i] = held->notices[staying];
        held->notices[staying++] = notice;
    }
    return staying;
}

static int pass_notices_on(comm_t *comm, const char *call, int64_t step, notices_t *held)
{
    size_t staying = keep_in_front(comm, step, held), leaving = held->count - staying, coming = 0;
    COMM_TRY(send_and_receive(comm, call, step, comm_contiguous(&leaving, sizeof leaving),
                              comm_contiguous(&coming, sizeof coming)));
    notice_t *next = malloc((staying + coming + 1) * sizeof *next);
    if (!next)
        return lc_agree(comm, call, lc_out_of_memory(comm, call));
    int status = lc_agree(comm, call, COMM_OK);
    if (status == COMM_OK)
        status = send_and_receive(comm, call, step, comm_contiguous(held->notices + staying, leaving * sizeof *next),
                                  comm_contiguous(next + staying, coming * sizeof *next));
    memcpy(next, held->notices, staying * sizeof *next);
    free(held->notices);
    *held = (notices_t){next, staying + coming};
    return status;
}

static bool make_room_for_lists(const notices_t *held, lc_site_lists_t *asked)
{
    size_t total = 0;
    for (size_t i = 0; i < held->count; i++)
        total += (size_t)held->notices[i].count;
    int64_t *sites = asked->sites = malloc((total + 1) * sizeof *sites);
    for (const notice_t *notice = held->notices; sites && notice < held->notices + held->count; notice++) {
        if (!lc_site_lists_add(asked, (lc_site_list_t){notice->asker, notice->owner, notice->count, sites}))
            return false;
        sites += notice->count;
    }
    return sites != NULL;
}

static int send_lists(comm_t *comm, const char *call, const lc_site_lists_t *asking, const lc_site_lists_t *asked,
                      lc_message_t *messages)
{
    int count = 0, status = COMM_OK;
    for (int i = 0; i < asked->count + asking->count; i++) {
        bool is_send = i >= asked->count;
        const lc_site_list_t *list = is_send ? &asking->lists[i - asked->count] : &asked->lists[i];
        if (list->asker == list->owner)
            continue;
        lc_message_init(&messages[count], comm, is_send ? LC_SEND : LC_RECV, is_send ? list->owner : list->asker,
                        LC_SPACE_SETUP, 0, call);
        lc_setup_start(&messages[count++], comm_contiguous(list->sites, (size_t)list->count * sizeof *list->sites));
    }
    /* Wait in reverse order, so that the sends come first. If a send failed at its start, this rank might otherwise
     * wait for a receive that never completes, and not report the failure. */
    while (count-- > 0) {
        if (status == COMM_OK)
            status = lc_setup_wait(&messages[count], call);
        lc_message_destroy(&messages[count]);
    }
    return status;
}

static int exchange(comm_t *comm, const char *call, const lc_site_lists_t *asking, notices_t *held,
                    lc_site_lists_t *asked)
{
    for (int i = 0; i < asking->count; i++) {
        const lc_site_list_t *list = &asking->lists[i];
        if (list->asker != list->owner)
            held->notices[held->count++] = (notice_t){list->asker, list->owner, list->count};
    }
    for (int64_t step = 1; step < comm->size; step *= 2)
        COMM_TRY(pass_notices_on(comm, call, step, held));
    lc_message_t *messages = malloc((held->count + (size_t)asking->count + 1) * sizeof *messages);
    bool has_memory = messages && make_room_for_lists(held, asked);
    int status = lc_agree(comm, call, has_memory ? COMM_OK : lc_out_of_memory(comm, call));
    if (has_memory && status == COMM_OK)
        status = send_lists(comm, call, asking, asked, messages);
    free(messages);
    return status;
}

int lc_site_lists_exchange(comm_t *comm, const char *call, int status, const lc_site_lists_t *asking,
                           lc_site_lists_t *asked)
{
    notices_t held = {malloc(((size_t)asking->count + 1) * sizeof(notice_t)), 0};
    if (!held.notices)
        return lc_agree(comm, call, status == COMM_OK ? lc_out_of_memory(comm, call) : status);
    status = lc_agree(comm, call, status);
    if (status == COMM_OK)
        status = exchange(comm, call, asking, &held, asked);
    free(held.notices);
    return status;
}
