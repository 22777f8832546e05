#include "programs/call.h"
#include "programs/line_ops.h"
#include "programs/shape_ops.h"

#include <stdlib.h>

#define OPERANDS_1 operands[0]
#define OPERANDS_2 OPERANDS_1, operands[1]
#define OPERANDS_3 OPERANDS_2, operands[2]

optrace_tensor call_pointwise(enum ref_pointwise op, const optrace_tensor *operands)
{
    switch (op) {
#define POINTWISE(name, count, ...) \
    case REF_##name:                \
        return optrace_##name(OPERANDS_##count);
#include "reference/pointwise.def"
#undef POINTWISE
    default:
        return (optrace_tensor){0};
    }
}

optrace_tensor call_reduction(enum ref_reduction op, optrace_tensor a, int axis, int correction)
{
#define CALL(name) [REF_##name] = optrace_##name
    static optrace_tensor (*const calls[REF_REDUCTIONS])(optrace_tensor, int) = {
        CALL(sum), CALL(prod), CALL(amax), CALL(amin),      CALL(argmax),  CALL(argmin),
        CALL(any), CALL(all),  CALL(mean), CALL(logsumexp), CALL(softmax), CALL(log_softmax)};
#undef CALL
    if (op == REF_var)
        return optrace_var(a, axis, correction);
    return op == REF_std ? optrace_std(a, axis, correction) : calls[op](a, axis);
}

static optrace_tensor write_data(const struct call_state *state, int number, optrace_tensor t,
                                 const struct ref_tensor *like)
{
    int64_t count = ref_count(like->shape);
    size_t size = ref_dtypes[like->dtype].bytes;
    void *host = ref_allocate(count, size);
    for (int64_t i = 0; i < count; i++)
        ref_store(host, i, like->dtype,
                  make_datum(state->program, number, state->round, like->dtype, i));
    optrace_write(t, host, (size_t)count * size);
    free(host);
    return t;
}

static optrace_tensor permute(optrace_tensor a, int rank, const int64_t *integers)
{
    int order[OPTRACE_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        order[i] = (int)integers[i];
    return optrace_permute(a, rank, order);
}

static optrace_tensor convolve(const optrace_tensor *in, int rank, const int64_t *n)
{
    return rank == 3
               ? optrace_conv1d(in[0], in[1], in[2], n[1], n[3], n[5], n[6])
               : optrace_conv2d(in[0], in[1], in[2], n[0], n[1], n[2], n[3], n[4], n[5], n[6]);
}

static optrace_tensor merge(const struct statement *s, const optrace_tensor *in)
{
    static optrace_tensor (*const scatters[][REF_MERGES])(optrace_tensor, int, optrace_tensor,
                                                          optrace_tensor) = {
        {optrace_scatter_add, optrace_scatter_amax, optrace_scatter_amin, optrace_scatter},
        {optrace_index_add, optrace_index_amax, optrace_index_amin, optrace_index_copy}};
    static optrace_tensor (*const segments[])(optrace_tensor, int, optrace_tensor) = {
        optrace_segment_sum, optrace_segment_amax, optrace_segment_amin};
    int axis = (int)s->integers[0];
    if (s->kind == DO_segments)
        return segments[s->integers[1]](in[0], axis, in[1]);
    return scatters[s->kind == DO_scatter_slices][s->integers[1]](in[0], axis, in[1], in[2]);
}

static optrace_tensor call(const struct call_state *state, int number, const optrace_tensor *in)
{
    const struct program *program = state->program;
    const struct statement *s = &program->statements[number];
    const struct ref_tensor *first = &program->results[s->operands[0]];
    int axis = (int)s->integers[0];
    int rank = s->shape.rank;
    const int64_t *sizes = s->shape.sizes;
    switch (s->kind) {
    case DO_input:
        return write_data(state, number, optrace_empty(s->dtype, rank, sizes),
                          &program->results[number]);
    case DO_scalar: {
        struct ref_value value = make_datum(program, number, state->round, s->dtype, 0);
        return s->dtype == OPTRACE_F64 ? optrace_scalar(value.low)
                                       : optrace_scalar_int(value.whole);
    }
    case DO_empty:
        return optrace_empty(s->dtype, rank, sizes);
    case DO_zeros:
        return optrace_zeros(s->dtype, rank, sizes);
    case DO_ones:
        return optrace_ones(s->dtype, rank, sizes);
    case DO_full:
        return optrace_full(s->dtype, rank, sizes,
                            fill_value(program, number, state->round, s->dtype));
    case DO_arange:
        return optrace_arange(s->dtype, s->reals[0], s->reals[1], s->reals[2]);
    case DO_shape:
        return call_shape_op(s, in[0], fill_value(program, number, state->round, first->dtype));
    case DO_pointwise:
        return call_pointwise((enum ref_pointwise)s->op, in);
    case DO_reduce:
        return call_reduction((enum ref_reduction)s->op, in[0], axis, (int)s->integers[1]);
    case DO_line:
        return call_line_op(s, in);
    case DO_layer_norm:
        return optrace_layer_norm(in[0], in[1], in[2], s->reals[0]);
    case DO_cast:
        return optrace_cast(in[0], s->dtype);
    case DO_clone:
        return optrace_clone(in[0]);
    case DO_matmul:
        return optrace_matmul(in[0], in[1]);
    case DO_convolve:
        return convolve(in, program->results[s->operands[1]].shape.rank, s->integers);
    case DO_gather:
        return optrace_gather(in[0], axis, in[1]);
    case DO_index_select:
        return optrace_index_select(in[0], axis, in[1]);
    case DO_scatter:
    case DO_scatter_slices:
    case DO_segments:
        return merge(s, in);
    case DO_one_hot:
        return optrace_one_hot(in[0], s->integers[0]);
    case DO_cat:
        return optrace_cat(s->operand_count, in, axis);
    case DO_stack:
        return optrace_stack(s->operand_count, in, axis);
    case DO_narrow:
        return optrace_narrow(in[0], axis, view_start(s, state->round, first->shape),
                              s->integers[2]);
    case DO_slice:
        return optrace_slice(in[0], axis, s->integers[1], s->integers[2], s->integers[3]);
    case DO_select:
        return optrace_select(in[0], axis, view_start(s, state->round, first->shape));
    case DO_transpose:
        return optrace_transpose(in[0], axis, (int)s->integers[1]);
    case DO_permute:
        return permute(in[0], first->shape.rank, s->integers);
    case DO_reshape:
        return optrace_reshape(in[0], rank, sizes);
    case DO_flatten:
        return optrace_flatten(in[0]);
    case DO_expand:
        return optrace_expand(in[0], rank, sizes);
    case DO_squeeze:
        return optrace_squeeze(in[0], axis);
    case DO_unsqueeze:
        return optrace_unsqueeze(in[0], axis);
    case DO_fill:
        optrace_fill(in[0], fill_value(program, number, state->round, first->dtype));
        break;
    case DO_copy:
        optrace_copy(in[0], in[1]);
        break;
    case DO_write:
        write_data(state, number, in[0], first);
        break;
    case DO_free:
        optrace_free(in[0]);
        break;
    case DO_wait_stream:
        optrace_wait_stream(state->streams[s->stream], state->streams[s->integers[0]]);
        break;
    case DO_record_event:
        optrace_record_event(state->events[s->integers[0]], state->streams[s->stream]);
        break;
    case DO_wait_event:
        optrace_wait_event(state->events[s->integers[0]], state->streams[s->stream]);
        break;
    default:
        break;
    }
    return (optrace_tensor){0};
}

void call_statement(struct call_state *state, int number)
{
    const struct statement *statement = &state->program->statements[number];
    optrace_tensor operands[REF_MAX_PARTS] = {0};
    for (int i = 0; i < statement->operand_count; i++)
        operands[i] = state->tensors[statement->operands[i]];
    state->tensors[number] = call(state, number, operands);
}
