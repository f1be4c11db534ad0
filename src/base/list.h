/* Intrusive, circular, doubly linked lists. */
#ifndef LC_LIST_H
#define LC_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct lc_list {
    struct lc_list *next, *previous;
} lc_list_t;

#define LC_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Loops over the nodes of a list. The loop's body may remove `node`, but not the node after it. */
#define LC_LIST_EACH(node, list)                                                                                       \
    for (lc_list_t * (node) = (list)->next, *node##_after = (node)->next; (node) != (list);                            \
         (node) = node##_after, node##_after = (node)->next)

static inline void lc_list_init(lc_list_t *list)
{
    list->next = list->previous = list;
}

/* Returns whether the list is empty. Given a node instead of a list, it returns whether that node is in no list. */
static inline bool lc_list_empty(const lc_list_t *list)
{
    return list->next == list;
}

static inline void lc_list_append(lc_list_t *list, lc_list_t *node)
{
    node->previous = list->previous;
    node->next = list;
    list->previous->next = node;
    list->previous = node;
}

static inline void lc_list_remove(lc_list_t *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    lc_list_init(node);
}

#endif
