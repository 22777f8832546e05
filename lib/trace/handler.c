/* The eager, trace, fake and planning handlers. */
#include "trace/context.h"

#include "trace/breaks.h"
#include "trace/level.h"

static bool give_recorded_storage(struct context *context, struct tensor *tensor)
{
    return ot_recorder_add_storage(&context->recorder, tensor, current_runtime(context));
}

/* The device is opened here, so that its absence is reported at the first tensor. */
static bool give_real_storage(struct context *context, struct tensor *tensor)
{
    return runtime_ready(current_runtime(context)) && give_recorded_storage(context, tensor);
}

static bool give_fake_storage(struct context *context, struct tensor *tensor)
{
    (void)context;
    int64_t bytes = geometry_elements(&tensor->geometry) * dtype_bytes(tensor->dtype);
    tensor->storage = ot_storage_new(current_runtime(context), bytes, STORAGE_FAKE, 1);
    return tensor->storage;
}

static bool record(struct context *context, const struct request *request)
{
    if (request->result_count && tensor_is_empty(request->results[0]))
        return true;
    context->recorder.key.is_deterministic |= context->ambient.is_deterministic;
    return ot_recorder_add(&context->recorder, request,
                           request->stream ? request->stream : context->ambient.stream,
                           context->ambient.race_policy, context->origin);
}

static bool ignore(struct context *context, const struct request *request)
{
    (void)context, (void)request;
    return true;
}

const struct handler ot_eager_handler = {give_real_storage, record, .runs_each_call = true,
                                         .has_device = true};
const struct handler ot_trace_handler = {give_real_storage, record, .has_device = true};
const struct handler ot_fake_handler = {give_fake_storage, ignore, .has_device = false};
const struct handler ot_planning_handler = {give_recorded_storage, record, .has_device = false};

bool ot_reach_device(struct context *context)
{
    const struct handler *handler = context->ambient.handler;
    ot_levels_release_unused(context);
    if (handler->runs_each_call)
        return ot_recorder_flush(&context->recorder, NULL);
    return ot_break_graph(context) && handler->has_device &&
           ot_recorder_flush(&context->recorder, context->trace_name);
}
