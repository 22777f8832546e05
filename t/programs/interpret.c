/* Runs a statement in the reference interpreter. */
#include "programs/program.h"
#include "reference/lines.h"
#include "reference/shape.h"

static struct ref_tensor write_data(const struct program *program, int number, int round,
                                    struct ref_tensor t)
{
    int64_t count = ref_count(t.shape);
    for (int64_t i = 0; i < count; i++)
        *ref_at(&t, i) = make_datum(program, number, round, t.dtype, i);
    return t;
}

static struct ref_tensor full(const struct statement *statement, double value)
{
    struct ref_tensor t = ref_empty(statement->dtype, statement->shape);
    ref_fill(t, value);
    return t;
}

static struct ref_tensor evaluate(const struct program *program, int number, int round,
                                  const struct ref_tensor *in)
{
    const struct statement *s = &program->statements[number];
    int axis = (int)s->integers[0];
    switch (s->kind) {
    case DO_input:
    case DO_scalar: {
        struct ref_tensor t = write_data(program, number, round, ref_empty(s->dtype, s->shape));
        t.is_scalar = s->kind == DO_scalar;
        return t;
    }
    case DO_empty:
        return ref_empty(s->dtype, s->shape);
    case DO_zeros:
        return full(s, 0);
    case DO_ones:
        return full(s, 1);
    case DO_full:
        return full(s, fill_value(program, number, round, s->dtype));
    case DO_arange:
        return ref_arange(s->dtype, s->reals[0], s->reals[1], s->reals[2]);
    case DO_shape:
        return ref_shape_op((enum ref_shape_op)s->op, in[0], s->integers, s->shape,
                            fill_value(program, number, round, in[0].dtype));
    case DO_pointwise:
        return ref_pointwise((enum ref_pointwise)s->op, in);
    case DO_reduce:
        return ref_reduce((enum ref_reduction)s->op, in[0], axis, (int)s->integers[1]);
    case DO_line:
        return ref_line_op((enum ref_line_op)s->op, in, axis, s->integers[1]);
    case DO_layer_norm:
        return ref_layer_norm(in[0], in[1], in[2], s->reals[0]);
    case DO_cast:
        return ref_cast(in[0], s->dtype);
    case DO_clone:
    case DO_read:
        return ref_cast(in[0], in[0].dtype);
    case DO_matmul:
        return ref_matmul(in[0], in[1]);
    case DO_convolve:
        return ref_convolve(in[0], in[1], s->operand_count > 2 ? &in[2] : NULL, s->integers);
    case DO_gather:
        return ref_gather(in[0], axis, in[1]);
    case DO_index_select:
        return ref_index_select(in[0], axis, in[1]);
    case DO_scatter:
        return ref_scatter((enum ref_merge)s->integers[1], in[0], axis, in[1], in[2]);
    case DO_scatter_slices:
        return ref_scatter_slices((enum ref_merge)s->integers[1], in[0], axis, in[1], in[2]);
    case DO_segments:
        return ref_segments((enum ref_merge)s->integers[1], in[0], axis, in[1]);
    case DO_one_hot:
        return ref_one_hot(in[0], s->integers[0]);
    case DO_cat:
        return ref_cat(s->operand_count, in, axis);
    case DO_stack:
        return ref_stack(s->operand_count, in, axis);
    case DO_narrow:
        return ref_narrow(in[0], axis, view_start(s, round, in[0].shape), s->integers[2]);
    case DO_slice:
        return ref_slice(in[0], axis, s->integers[1], s->integers[2], s->integers[3]);
    case DO_select:
        return ref_select(in[0], axis, view_start(s, round, in[0].shape));
    case DO_transpose:
        return ref_transpose(in[0], axis, (int)s->integers[1]);
    case DO_permute:
        return ref_permute(in[0], s->integers);
    case DO_reshape:
        return ref_reshape(in[0], s->shape);
    case DO_flatten:
        return ref_reshape(in[0], SHAPE(ref_count(in[0].shape)));
    case DO_expand:
        return ref_expand(in[0], s->shape);
    case DO_squeeze:
        return ref_squeeze(in[0], axis);
    case DO_unsqueeze:
        return ref_unsqueeze(in[0], axis);
    case DO_fill:
        ref_fill(in[0], fill_value(program, number, round, in[0].dtype));
        break;
    case DO_copy:
        ref_copy(in[0], in[1]);
        break;
    case DO_write:
        write_data(program, number, round, in[0]);
        break;
    default: /* Scopes, lifetimes and stream order change no value. */
        break;
    }
    return (struct ref_tensor){0};
}

void interpret(const struct program *program, int number, int round, struct ref_tensor *results)
{
    const struct statement *statement = &program->statements[number];
    struct ref_tensor operands[REF_MAX_PARTS] = {0};
    for (int i = 0; i < statement->operand_count; i++)
        operands[i] = results[statement->operands[i]];
    results[number] = evaluate(program, number, round, operands);
}
