/* What the shape ops refuse, and what they fuse with. t/programs/shapes.c checks their values. */
#include "conformance/support.h"

static optrace_tensor grid(int64_t rows, int64_t columns)
{
    return optrace_empty(OPTRACE_F32, SHAPE(rows, columns));
}

static void test_refusals(void)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor a = grid(4, 6), windows = optrace_unfold(a, 1, 3, 2);
    optrace_fill(windows, 1);
    expect_error("not_writable", "share memory", "overlapping windows cannot be filled");
    optrace_copy(optrace_transpose(windows, 1, 2), optrace_scalar(1));
    expect_error("not_writable", "share memory", "nor can a view of them be copied into");
    optrace_fill(optrace_select(windows, 1, 1), 1);
    optrace_fill(optrace_unfold(a, 1, 2, 2), 1);
    expect(true, "one window, and windows that lie apart, can be written");
    optrace_unfold(a, 1, 7, 1);
    expect_error("bad_range", "windows of 7", "a window must fit its axis");
    optrace_diagonal(a, 0, 1, -1);
    expect_error("bad_axis", "twice", "a diagonal needs two axes");
    optrace_sum_axes(a, 2, (int[]){0, -2});
    expect_error("bad_axis", "twice", "an axis is reduced only once");
    optrace_amax_axes(grid(4, 0), 0, NULL);
    expect_error("shape_mismatch", "empty", "no elements have no largest one");
    optrace_pad_reflect(a, 0, 4, 0);
    expect_error("bad_range", "at most 3", "a mirror image is shorter than its axis");
    optrace_pad_wrap(a, 0, 0, 5);
    expect_error("bad_range", "at most 4", "a wrap goes round only once");
    optrace_pad_edge(grid(0, 2), 0, 1, 1);
    expect_error("bad_range", "at most 0", "an empty axis has no edge");
    optrace_pad(a, 0, -3, -2, 0);
    expect_error("bad_range", "remove more", "a pad cannot remove more than there is");
    optrace_max_pool1d(a, 3, 1, 2, 1, false);
    expect_error("bad_range", "half", "a pool's padding is at most half of its window");
    optrace_avg_pool2d(a, 5, 1, 1, 1, 0, 0, false, true);
    expect_error("shape_mismatch", "no window", "a pool needs room for a window");
    optrace_exit(fake);
}

enum { SIDE = 200 };

static optrace_tensor rolled_stencil(optrace_tensor a)
{
    optrace_tensor heat = optrace_mul(a, optrace_scalar(2));
    optrace_tensor corner = optrace_roll(optrace_roll(heat, 1, 0), -1, 1);
    return optrace_add(corner, optrace_flip(heat, 0));
}

static optrace_tensor pooled(optrace_tensor a)
{
    return optrace_max_pool2d(a, 2, 2, 2, 2, 1, 1, 1, 1, false);
}

static optrace_tensor forces(optrace_tensor a)
{
    optrace_tensor places = optrace_narrow(a, 1, 0, 3);
    optrace_tensor gaps = optrace_sub(places, optrace_unsqueeze(places, 1));
    optrace_tensor distances = optrace_sqrt(optrace_sum(optrace_square(gaps), 2));
    return optrace_sum(optrace_mul(gaps, distances), 1);
}

static optrace_tensor stacked(optrace_tensor a)
{
    optrace_tensor all = optrace_stack(3, (optrace_tensor[]){a, optrace_roll(a, 1, 1), a}, 0);
    return optrace_sum(optrace_div(all, optrace_sum(all, 0)), 0);
}

/* A temporary would need a second kernel, or a second section of one, and memory of its own. */
static void test_fusion(const char *name, optrace_tensor (*compute)(optrace_tensor),
                        optrace_tensor a)
{
    optrace_device_synchronize();
    optrace_empty_cache();
    struct counts before = counts_now();
    optrace_scope trace = optrace_enter_trace(name);
    optrace_tensor result = optrace_keep(compute(a));
    optrace_exit(trace);
    struct counts used = counts_since(before);
    int64_t bytes = optrace_numel(result) * (int64_t)sizeof(float);
    expect(used.launches == 1 && used.held < bytes + bytes / 4 + 4096,
           "%s: one launch, and no temporary", name);
    optrace_free(result);
}

static void test_scalars(void)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor half = optrace_scalar(0.5);
    expect(optrace_dtype_of(optrace_roll(half, 1, 0)) == OPTRACE_F32 &&
               optrace_dtype_of(optrace_flip(half, 0)) == OPTRACE_F32 &&
               optrace_dtype_of(optrace_repeat(half, 0, NULL)) == OPTRACE_F32,
           "a scalar that is moved becomes a tensor of f32");
    optrace_exit(fake);
}

int main(void)
{
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    test_refusals();
    test_scalars();
    optrace_tensor a = optrace_ones(OPTRACE_F32, SHAPE(SIDE, SIDE));
    test_fusion("rolls and a flip of a product", rolled_stencil, a);
    test_fusion("pooling with padding", pooled, a);
    test_fusion("forces between all pairs", forces, a);
    test_fusion("sums over a stack", stacked, a);
    optrace_exit(arena);
    return tap_done();
}
