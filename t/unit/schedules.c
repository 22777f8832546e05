/* What schedules are chosen, and how many launches and groups come of them. Needs no device. */
#include "conformance/support.h"

#include "trace/context.h"

#include <string.h>

typedef optrace_tensor work(optrace_tensor x);

static struct plan *plan_of(work *compute, int rank, const int64_t *shape, enum dialect_id dialect,
                            enum kernel_form form)
{
    struct target target = ot_typical_target(dialect);
    target.form = form;
    target.compute_units = dialect == DIALECT_CUDA ? 132 : target.compute_units;
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor x = optrace_empty(OPTRACE_F32, rank, shape);
    struct scope *planning = ot_scope_enter_planning(current_context());
    optrace_scope arena = optrace_enter_arena();
    optrace_copy(x, compute(x));
    optrace_exit(arena);
    struct plan *plan = ot_recorder_plan(&current_context()->recorder, &target);
    optrace_exit((optrace_scope){planning ? planning->id : 0});
    optrace_free(x);
    optrace_exit(fake);
    return plan;
}

static optrace_tensor softmax(optrace_tensor x)
{
    return optrace_softmax(x, 1);
}

static optrace_tensor column_sums(optrace_tensor x)
{
    return optrace_sum(x, 0);
}

static optrace_tensor gram_sums(optrace_tensor x)
{
    return optrace_sum(optrace_matmul(optrace_transpose(x, 0, 1), x), 0);
}

/* As in a filter's gradient, 64 large images make the depth, and there are few windows. */
static optrace_tensor few_windows(optrace_tensor x)
{
    optrace_tensor images = optrace_reshape(x, SHAPE(16, 64, 28, 28));
    optrace_tensor taps = optrace_conv2d(images, images, (optrace_tensor){0}, 1, 1, 1, 1, 1, 1, 1);
    return optrace_sum(optrace_reshape(taps, SHAPE(-1)), 0);
}

static void neighbours(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_mul(in[0], optrace_expr_const(-6));
    for (int point = 0; point < 6; point++) {
        int axis = point / 2;
        optrace_expr at[] = {optrace_expr_index(0), optrace_expr_index(1), optrace_expr_index(2)};
        optrace_expr last =
            optrace_expr_sub(optrace_expr_size(in[0], axis), optrace_expr_const_int(1));
        at[axis] = optrace_expr_add(at[axis], optrace_expr_const_int(point % 2 ? 1 : -1));
        at[axis] = optrace_expr_clamp(at[axis], optrace_expr_const_int(0), last);
        out[0] = optrace_expr_add(out[0], optrace_expr_load(in[0], 3, at));
    }
    out[0] = optrace_expr_add(in[0], optrace_expr_mul(out[0], optrace_expr_const(0.1)));
}

static optrace_tensor heat(optrace_tensor x)
{
    optrace_tensor y = {0};
    optrace_pointwise(neighbours, 1, &x, 1, &y, NULL);
    return y;
}

static optrace_tensor transposed(optrace_tensor x)
{
    return optrace_clone(optrace_transpose(x, 0, 1));
}

static void expect_schedule(work *compute, int64_t rows, int64_t columns, enum dialect_id dialect,
                            const char *wanted)
{
    struct plan *plan = plan_of(compute, SHAPE(rows, columns), dialect, KERNEL_SCHEDULE);
    const char *text = plan ? plan->kernels.items[0].source : "";
    if (!tap_ok(strstr(text, wanted), "%d x %d: %s", (int)rows, (int)columns, wanted))
        tap_note("%s", text);
    ot_plan_free(plan);
}

static void expect_a_full_card(work *compute, int64_t rows, int64_t columns, const char *name)
{
    struct plan *plan = plan_of(compute, SHAPE(rows, columns), DIALECT_CUDA, KERNEL_SOURCE);
    uint32_t groups = plan ? plan->launches.items[0].groups : 0;
    tap_ok(groups >= 100, "%s has %u groups for 132 multiprocessors", name, groups);
    ot_plan_free(plan);
}

int main(void)
{
    expect_schedule(softmax, 4096, 1024, DIALECT_OPENCL, "axis 0 of 1024: reduce, vectorize by 16");
    expect_schedule(softmax, 4096, 1024, DIALECT_OPENCL, "cache in private memory");
    expect_schedule(softmax, 100000, 3, DIALECT_OPENCL, "load through a row for each lane");
    expect_schedule(softmax, 4096, 1024, DIALECT_CUDA, "reduce, 32 threads, vectorize by 4");
    expect_schedule(transposed, 512, 512, DIALECT_OPENCL, "load through a transposed tile");
    expect_schedule(transposed, 512, 512, DIALECT_CUDA, "tile by 32, 32 threads");
    expect_a_full_card(softmax, 1, 151936, "the softmax of one long row");
    expect_a_full_card(column_sums, 4000, 64, "a sum over few columns");
    expect_a_full_card(gram_sums, 100000, 64, "a small product of great depth");
    expect_a_full_card(few_windows, 1024, 784, "a convolution with few windows");

    /* It cannot be stored where its neighbours are still to be read, so a copy follows. */
    struct plan *plan = plan_of(heat, SHAPE(256, 256, 256), DIALECT_OPENCL, KERNEL_SOURCE);
    tap_ok(plan && plan->launches.count == 2 && plan->buffers.count == 2,
           "a step of 3-D heat is one kernel, with no scratch memory but its result");
    ot_plan_free(plan);
    return tap_done();
}
