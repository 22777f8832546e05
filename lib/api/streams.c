/* The public stream and event ops. */
#include "api/call.h"

#include "runtime/synchronize.h"

#include <math.h>

optrace_stream ot_op_new_priority_stream(struct context *context, int priority)
{
    struct stream *stream = ot_stream_new(current_runtime(context), priority);
    optrace_stream handle = {stream ? ot_own(context, HANDLE_STREAM, stream) : 0};
    if (stream && !handle.id)
        ot_stream_release(stream);
    return handle;
}

optrace_stream ot_op_new_stream(struct context *context)
{
    return ot_op_new_priority_stream(context, 0);
}

optrace_stream ot_op_alias_stream(struct context *context, struct stream *stream)
{
    optrace_stream handle = {ot_own(context, HANDLE_STREAM, stream)};
    if (handle.id)
        stream_retain(stream);
    return handle;
}

optrace_event ot_op_alias_event(struct context *context, struct event *event)
{
    optrace_event handle = {ot_own(context, HANDLE_EVENT, event)};
    if (handle.id)
        event_retain(event);
    return handle;
}

/* A borrowed handle lasts as long as the stream does, whatever scope first asked for it. Bodies
 * that are being traced get a second one, so that "whichever stream is current" differs from that
 * same stream kept in a variable before the call. */
optrace_stream ot_op_current_stream(struct context *context)
{
    struct stream *stream = context->ambient.stream;
    _Atomic uint64_t *handle = &stream->borrowed_handles[context->observer != NULL];
    struct handle_slot *slot = *handle ? NULL : ot_handle_new(HANDLE_STREAM, stream);
    if (slot) {
        uint64_t none = 0;
        slot->borrowed = true;
        if (!atomic_compare_exchange_strong(handle, &none, handle_id(slot)))
            ot_handle_retire(slot);
    }
    return (optrace_stream){*handle};
}

static optrace_event new_event(struct context *context, bool is_timed)
{
    struct event *event = ot_event_new(is_timed);
    optrace_event handle = {event ? ot_own(context, HANDLE_EVENT, event) : 0};
    if (event && !handle.id)
        ot_event_release(event);
    return handle;
}

optrace_event ot_op_new_event(struct context *context)
{
    return new_event(context, false);
}

optrace_event ot_op_new_timing_event(struct context *context)
{
    return new_event(context, true);
}

void ot_op_fork(struct context *context, struct stream *from, struct stream *to)
{
    if (from == context->ambient.stream)
        ot_switch_stream(context, to);
    else
        ot_fail(FAIL_NOT_CURRENT, "'from' is %s, but the current stream is %s",
                ot_stream_name(from).string, ot_stream_name(context->ambient.stream).string);
}

void ot_op_join(struct context *context, struct stream *from, struct stream *to)
{
    ot_op_fork(context, from, to);
}

void ot_op_record_event(struct context *context, struct event *event, struct stream *stream)
{
    context_take(context,
                 &(struct request){.op = OP_RECORD_EVENT, .stream = stream, .event = event});
}

void ot_op_wait_event(struct context *context, struct event *event, struct stream *stream)
{
    context_take(context, &(struct request){.op = OP_WAIT_EVENT, .stream = stream, .event = event});
}

void ot_op_wait_stream(struct context *context, struct stream *waiting, struct stream *waited_on)
{
    if (waiting != waited_on)
        context_take(context, &(struct request){
                                  .op = OP_WAIT_STREAM, .stream = waiting, .waited_on = waited_on});
}

void ot_op_record_stream(struct context *context, struct tensor *t, struct stream *stream)
{
    if (!t->storage || !context->ambient.handler->has_device)
        return;
    /* What the stream holds at the free includes what is recorded by then and has not run. */
    if (ot_storage_add_unseen_user(t->storage, stream))
        ot_recorder_hold(&context->recorder, t);
}

/* The event may stand for uses that the library cannot see, so the memory waits for it too. */
void ot_op_sync_dealloc(struct context *context, optrace_event event, optrace_stream stream,
                        optrace_tensor t)
{
    (void)context;
    if (!ot_failed() && (!t.id || ot_handle_get(t.id, HANDLE_TENSOR, "t"))) {
        if (optrace_wait_event(event, stream) != OPTRACE_OK)
            return;
        if (t.id)
            optrace_record_stream(t, stream);
    }
    ot_free_handle(t.id, HANDLE_TENSOR, "t");
}

void ot_op_stream_synchronize(struct context *context, struct stream *stream)
{
    if (ot_reach_device(context))
        ot_await_stream(stream, true);
}

void ot_op_event_synchronize(struct context *context, struct event *event)
{
    if (ot_reach_device(context))
        ot_await_event(event, true);
}

void ot_op_device_synchronize(struct context *context)
{
    if (ot_reach_device(context))
        ot_await_device();
}

bool ot_op_stream_query(struct context *context, struct stream *stream)
{
    return !ot_reach_device(context) || ot_await_stream(stream, false);
}

bool ot_op_event_query(struct context *context, struct event *event)
{
    return !ot_reach_device(context) || ot_await_event(event, false);
}

double ot_op_elapsed_ms(struct context *context, struct event *start, struct event *end)
{
    double ms = 0;
    return !ot_reach_device(context) || ot_elapsed_ms(start, end, &ms) ? ms : NAN;
}

bool ot_op_stream_equal(struct context *context, struct stream *a, struct stream *b)
{
    (void)context;
    return a == b;
}
