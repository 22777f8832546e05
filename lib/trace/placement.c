#include "trace/placement.h"

#include <stdio.h>

struct argument {
    const struct placed_parameter *parameter;
    int position;
    struct runtime *runtime;
};

struct argument_name {
    char string[96];
};

struct stream *ot_current_stream_on(const struct context *context, struct runtime *runtime)
{
    if (current_runtime(context) == runtime)
        return context->ambient.stream;
    if (context->displaced && context->displaced->runtime == runtime)
        return context->displaced;
    for (uint32_t i = context->scopes.count; i-- > 0;)
        if (context->scopes.items[i].outer.stream->runtime == runtime)
            return context->scopes.items[i].outer.stream;
    return runtime->main_stream;
}

bool ot_move_call(struct context *context, struct runtime *runtime)
{
    if (current_runtime(context) == runtime)
        return true;
    if (!context->displaced)
        context->displaced = stream_retain(context->ambient.stream);
    return ot_switch_stream(context, ot_current_stream_on(context, runtime));
}

void ot_end_moved_call(struct context *context)
{
    ot_stream_release(context->ambient.stream);
    context->ambient.stream = context->displaced;
    context->displaced = NULL;
}

static struct argument_name name_of(struct argument argument)
{
    struct argument_name name;
    if (argument.parameter->is_list)
        snprintf(name.string, sizeof name.string, "%s[%d]", argument.parameter->name,
                 argument.position);
    else
        snprintf(name.string, sizeof name.string, "%s", argument.parameter->name);
    return name;
}

bool ot_place_call(struct context *context, int count, const struct placed_parameter *parameters)
{
    struct argument first = {0};
    for (const struct placed_parameter *at = parameters; at < parameters + count; at++) {
        for (int i = 0; i < at->count; i++) {
            const struct handle_slot *slot = handle_find(at->tensors[i].id, HANDLE_TENSOR);
            const struct tensor *tensor = slot ? slot->object : NULL;
            if (!tensor || !tensor->storage)
                continue;
            struct argument next = {at, i, tensor->storage->runtime};
            if (!first.runtime)
                first = next;
            else if (next.runtime != first.runtime)
                return ot_fail(FAIL_MIXED_DEVICES, "'%s' is on %s, but '%s' is on %s",
                               name_of(first).string, runtime_label(first.runtime),
                               name_of(next).string, runtime_label(next.runtime));
        }
    }
    return !first.runtime || ot_move_call(context, first.runtime);
}
