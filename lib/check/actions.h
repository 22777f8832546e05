/* A program as a list of what it does to memory and to stream order. */
#ifndef OT_CHECK_ACTIONS_H
#define OT_CHECK_ACTIONS_H

#include "core/memory.h"

/* In the comments, what the subject is. */
enum action_kind {
    ACTION_READ,        /* a buffer */
    ACTION_WRITE,       /* a buffer */
    ACTION_RECORD,      /* an event */
    ACTION_WAIT_EVENT,  /* an event */
    ACTION_WAIT_STREAM, /* a queue */
    ACTION_SEE_EVENT,   /* an event, which the host sees finish */
    ACTION_SEE_STREAM,  /* none: the host sees the action's own queue finish */
    ACTION_SEE_DEVICE,
};

/* A statement's accesses are neighbours and on one queue, with the reads first. */
struct action {
    uint8_t kind;
    bool is_wide : 1;      /* the access may be smaller, for it depends on an unknown symbol */
    bool is_removable : 1; /* its statement does nothing but wait */
    uint16_t queue;
    uint32_t statement;
    uint32_t subject;
    uint32_t region; /* the list's maker says what this means */
};

struct action_list {
    const struct action *items;
    uint32_t count;
    uint32_t queue_count, event_count, statement_count;
};

/* A race between two actions. A record directly after the earlier statement repairs it, with a wait
 * for that directly before the later. */
struct repair {
    uint32_t earlier, later;
};

struct repairs {
    ARRAY(struct repair) list;
};

/* Places in a list of actions, in their order. */
struct action_indices {
    ARRAY(uint32_t) list;
};

static inline bool action_is_access(const struct action *action)
{
    return action->kind <= ACTION_WRITE;
}

/* In needless_waits.c. Finds removable waits that can all go without changing what comes before any
 * access or the end of any queue, once the repairs are made. */
bool ot_find_needless_waits(const struct action_list *list, const struct repairs *repairs,
                            struct action_indices *waits);

#endif
