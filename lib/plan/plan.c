#include "plan/plan.h"

#include "core/annotation.h"
#include "core/op.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void ot_summarise_op(struct op_summary *summary, uint16_t op)
{
    summary->count++;
    for (int i = 0; i < summary->kind_count; i++)
        if (summary->kinds[i] == op)
            return;
    if (summary->kind_count < (int)COUNT_OF(summary->kinds))
        summary->kinds[summary->kind_count++] = op;
}

struct op_summary_text ot_op_summary_text(const struct op_summary *summary)
{
    struct op_summary_text text;
    snprintf(text.string, sizeof text.string, "%s", summary->name ? summary->name : "");
    for (int i = 0; i < summary->kind_count; i++) {
        size_t length = strlen(text.string);
        uint16_t op = summary->kinds[i] == OP_BATCHED_PRODUCT ? OP_MATMUL : summary->kinds[i];
        bool is_last_room = i + 1 == (int)COUNT_OF(summary->kinds);
        snprintf(text.string + length, sizeof text.string - length, "%s%s", i ? ", " : "",
                 is_last_room ? "..." : ot_ops[op].name);
    }
    return text;
}

static void print_stream(uint32_t stream, const char *const *names, struct text *out)
{
    if (names)
        ot_text_add(out, names[stream]);
    else
        ot_text_printf(out, "stream%u", stream);
}

static void print_launch(const struct plan *plan, const struct plan_launch *launch,
                         struct text *out)
{
    ot_text_printf(out, "launch %s(", plan->kernels.items[launch->kernel].name);
    for (uint32_t i = 0; i < launch->buffers.count; i++)
        ot_text_printf(out, "%sbuffer%u", i ? ", " : "", launch->buffers.items[i]);
    ot_text_printf(out, "): %u op%s (%s), %u x %u work-items", launch->ops.count,
                   launch->ops.count == 1 ? "" : "s", ot_op_summary_text(&launch->ops).string,
                   launch->groups, launch->group_size);
    if (launch->y.groups)
        ot_text_printf(out, " by %u x %u", launch->y.groups, launch->y.group_size);
    if (launch->z.groups)
        ot_text_printf(out, " by %u x %u", launch->z.groups, launch->z.group_size);
}

static void print_product(const struct plan_product *product, struct text *out)
{
    const struct product_shape *shape = &product->shape;
    ot_text_printf(out, "library matmul(buffer%u, buffer%u) to buffer%u: %d of %d x %d x %d",
                   product->operands[PRODUCT_A].buffer, product->operands[PRODUCT_B].buffer,
                   product->operands[PRODUCT_C].buffer, shape->batches, shape->rows, shape->depth,
                   shape->columns);
}

void ot_plan_print(const struct plan *plan, const char *const *stream_names,
                   const struct origin *calls, struct text *out)
{
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        const struct plan_buffer *buffer = &plan->buffers.items[i];
        if (buffer->bytes)
            ot_text_printf(out, "buffer%u: %s, %" PRId64 " bytes\n", i,
                           buffer->storage == NO_INDEX ? "scratch" : "result", buffer->bytes);
        else
            ot_text_printf(out, "buffer%u: existing\n", i);
    }
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        print_stream(step->stream, stream_names, out);
        ot_text_add(out, ": ");
        switch (step->kind) {
        case STEP_LAUNCH:
            print_launch(plan, &plan->launches.items[step->subject], out);
            break;
        case STEP_CALL:
            ot_text_printf(out, "call %s", plan->calls.items[step->subject].callee->name);
            break;
        case STEP_PRODUCT:
            print_product(&plan->products.items[step->subject], out);
            break;
        case STEP_UPLOAD:
            ot_text_printf(out, "upload %" PRId64 " bytes to buffer%u", step->bytes, step->buffer);
            break;
        case STEP_SEND:
            ot_text_printf(out, "send %" PRId64 " bytes of buffer%u", step->bytes, step->buffer);
            break;
        case STEP_RECEIVE:
            ot_text_printf(out, "receive %" PRId64 " bytes in buffer%u", step->bytes, step->buffer);
            break;
        case STEP_RECORD:
            ot_text_printf(out, "record event%u", step->subject);
            break;
        case STEP_WAIT_EVENT:
            ot_text_printf(out, "wait for event%u", step->subject);
            break;
        case STEP_WAIT_STREAM:
            ot_text_add(out, "wait for ");
            print_stream(step->subject, stream_names, out);
            break;
        }
        const char *label = ot_label_for_messages(site_label(calls[step->call].site));
        if (label)
            ot_text_printf(out, ", in '%s'", label);
        ot_text_add(out, "\n");
    }
}

#define BYTES_OF(array) ((array).capacity * sizeof *(array).items)

size_t ot_plan_bytes(const struct plan *plan)
{
    if (plan->origin)
        return plan->instance_bytes;
    size_t bytes =
        sizeof *plan + BYTES_OF(plan->fields) + BYTES_OF(plan->regions) +
        (plan->sizes ? plan->sizes->expressions.count * sizeof(struct size_expression) : 0) +
        BYTES_OF(plan->buffers) + BYTES_OF(plan->launches) + BYTES_OF(plan->steps) +
        BYTES_OF(plan->outline) + BYTES_OF(plan->accesses) + BYTES_OF(plan->races) +
        BYTES_OF(plan->products) + BYTES_OF(plan->calls) + BYTES_OF(plan->flow.steps) +
        BYTES_OF(plan->flow.views);
    for (uint32_t i = 0; i < plan->calls.count; i++)
        bytes += BYTES_OF(plan->calls.items[i].arguments);
    for (uint32_t i = 0; i < plan->kernels.count; i++)
        bytes += strlen(plan->kernels.items[i].source);
    for (uint32_t i = 0; i < plan->launches.count; i++)
        bytes +=
            BYTES_OF(plan->launches.items[i].patches) + BYTES_OF(plan->launches.items[i].values);
    return bytes;
}

void ot_plan_free(struct plan *plan)
{
    if (!plan)
        return;
    for (uint32_t i = 0; i < plan->kernels.count; i++)
        ot_free(plan->kernels.items[i].source);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        ARRAY_RELEASE(plan->launches.items[i].buffers);
        ARRAY_RELEASE(plan->launches.items[i].values);
        ARRAY_RELEASE(plan->launches.items[i].patches);
    }
    for (uint32_t i = 0; i < plan->calls.count; i++)
        ARRAY_RELEASE(plan->calls.items[i].arguments);
    for (uint32_t i = 0; i < plan->callees.count; i++)
        ot_callee_release(plan->callees.items[i]);
    ARRAY_RELEASE(plan->calls);
    ARRAY_RELEASE(plan->callees);
    ARRAY_RELEASE(plan->kernels);
    ARRAY_RELEASE(plan->buffers);
    ARRAY_RELEASE(plan->uses);
    ARRAY_RELEASE(plan->launches);
    ARRAY_RELEASE(plan->products);
    ARRAY_RELEASE(plan->steps);
    ARRAY_RELEASE(plan->outline);
    ARRAY_RELEASE(plan->accesses);
    ARRAY_RELEASE(plan->races);
    ARRAY_RELEASE(plan->fields);
    ARRAY_RELEASE(plan->regions);
    ot_size_table_free(plan->sizes);
    ARRAY_RELEASE(plan->flow.steps);
    ARRAY_RELEASE(plan->flow.views);
    ARRAY_RELEASE(plan->flow.watched);
    ot_free(plan);
}
