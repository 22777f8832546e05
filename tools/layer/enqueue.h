/* The steps that every clEnqueue function shares: begin, name the accesses, ready, call the
 * driver with the enqueue's wait list and event, end. The lock is held from begin to ready. */
#ifndef OT_LAYER_ENQUEUE_H
#define OT_LAYER_ENQUEUE_H

#include "host_memory.h"

struct enqueue {
    cl_uint wait_count;
    const cl_event *waits;
    cl_event *event;

    struct command *command; /* null if it is not followed */
    cl_command_queue queue;
    bool blocks, has_unknown_handle, touches_host;
    struct use mapped; /* of a map, once the driver has told its address */
    enum follow_up follow_up;
    cl_event own_event;
    ARRAY(cl_event) longer_waits;
};

#define WAITS_AND_EVENT(enqueue) (enqueue).wait_count, (enqueue).waits, (enqueue).event

enum direction { READS, WRITES };

extern struct handle_table ot_queues, ot_events;

void ot_enqueue_begin(struct enqueue *enqueue, enum call call, call_site site,
                      cl_command_queue queue, cl_uint wait_count, const cl_event *waits,
                      cl_event *event);
/* Takes its own reference to the storage. */
void ot_enqueue_use(struct enqueue *enqueue, const struct use *use);
/* The call itself reads these bytes of the host's. */
void ot_enqueue_load(const struct enqueue *enqueue, const void *start, size_t bytes);
/* The driver is always asked not to block, so that other threads' calls find the command in its
 * place. Ending the enqueue does the wait. */
void ot_enqueue_ready(struct enqueue *enqueue, cl_bool blocks);
cl_int ot_enqueue_end(struct enqueue *enqueue, cl_int status);

/* In events.c: clWaitForEvents, and all that it tells. */
cl_int ot_wait_for_commands(command_list *commands, cl_uint count, const cl_event *events);

#endif
