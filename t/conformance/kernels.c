/* The user's own kernels, against plain C. */
#include "conformance/hold.h"
#include "conformance/support.h"
#include "support/f64.h"
#include "support/random.h"

#include <string.h>

#define ARGUMENTS(...) \
    LIST_LENGTH(((optrace_tensor[]){__VA_ARGS__})), ((optrace_tensor[]){__VA_ARGS__})

enum { SIDE = 12, CELLS = SIDE * SIDE };

/* As programs have them: OpenCL C trusts its grid, and CUDA C checks its own bounds. */
static const char saxpy_opencl[] =
    "__kernel void other(__global int *n) { *n = get_global_size(0); barrier(CLK_LOCAL_MEM_FENCE); "
    "}\n"
    "/* saxpy(n, a) { */\n"
    "__kernel void saxpy(const int n, float a, // the factor, (a)\n"
    "                    __constant float x[], __global float *const restrict y)\n"
    "{ size_t i = get_global_id(0); y[i] += a * x[i]; }\n";
static const char saxpy_cuda[] =
    "static __device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }\n"
    "__global__ void saxpy(unsigned n, float a, const float x[], float *__restrict__ y)\n"
    "{ for (int i = thread(); i < n; i += blockDim.x * gridDim.x) y[i] += a * x[i]; }\n";

#define BLEND_SOURCE(type)                                                           \
    "constant float weights[] = {2, 1};\n"                                           \
    "float weigh(float a, float b) { return mad(weights[0], a, weights[1] * b); }\n" \
    "kernel void blend(global float *y, global const float *x, " type " shift)\n"    \
    "{\n"                                                                            \
    "    long column = get_global_id(0), row = get_global_id(1);\n"                  \
    "    y(row, column) = weigh(x(row, column), shift + rows * columns);\n"          \
    "}\n"
#define BLEND_SIGNATURE(dtype) \
    "blend(out f32 y[rows, columns], in f32 x[rows, columns], " dtype " shift)"

static optrace_kernel saxpy, blend;

static void add_scaled(optrace_tensor y, double a, optrace_tensor x)
{
    int64_t n = optrace_numel(y);
    optrace_launch(saxpy, 1, &n, ARGUMENTS(optrace_scalar_int(n), optrace_scalar(a), x, y));
}

static void blend_into(optrace_tensor y, optrace_tensor x, int64_t shift)
{
    optrace_launch(blend, SHAPE(optrace_size(y, 1), optrace_size(y, 0)),
                   ARGUMENTS(y, x, optrace_scalar_int(shift)));
}

struct grid {
    optrace_tensor tensor;
    float cells[CELLS]; /* what it should hold */
};

static struct grid new_grid(float first)
{
    struct grid grid = {.tensor = optrace_empty(OPTRACE_F32, SHAPE(SIDE, SIDE))};
    for (int i = 0; i < CELLS; i++)
        grid.cells[i] = first + (float)i;
    optrace_write(grid.tensor, grid.cells, sizeof grid.cells);
    return grid;
}

static bool is_right(const struct grid *grid)
{
    float got[CELLS];
    bool ok = optrace_read(grid->tensor, got, sizeof got) == OPTRACE_OK;
    for (int i = 0; ok && i < CELLS; i++)
        ok = got[i] == grid->cells[i];
    return ok;
}

static int random_below(uint64_t *random, int limit)
{
    return (int)random_between(random, 0, limit - 1);
}

struct window {
    optrace_tensor view;
    float *first;
    int steps[2];
};

static struct window random_window(uint64_t *random, struct grid *grid, const int *sizes)
{
    struct window window = {grid->tensor, grid->cells, {SIDE, 1}};
    if (random_below(random, 3) == 0)
        window = (struct window){optrace_transpose(grid->tensor, 0, 1), grid->cells, {1, SIDE}};
    for (int axis = 0; axis < 2; axis++) {
        int step = 1 + random_below(random, 2), span = (sizes[axis] - 1) * step + 1;
        int start = random_below(random, SIDE - span + 1);
        window.view = optrace_slice(window.view, axis, start, start + span, step);
        window.first += (ptrdiff_t)start * window.steps[axis];
        window.steps[axis] *= step;
    }
    return window;
}

static float *cell(struct window window, int row, int column)
{
    return &window.first[row * window.steps[0] + column * window.steps[1]];
}

/* Launches on random windows and streams, with no waits. */
static bool random_program_agrees(uint64_t seed, bool is_traced)
{
    uint64_t random = seed;
    optrace_scope arena = optrace_enter_arena();
    struct grid grids[] = {new_grid(0), new_grid(200), new_grid(-100)};
    optrace_stream streams[] = {CURRENT, optrace_new_stream()};
    optrace_scope scope = is_traced ? optrace_enter_trace("random") : optrace_enter_arena();
    for (int i = 0; i < 6; i++) {
        int to = random_below(&random, 3), from = (to + 1 + random_below(&random, 2)) % 3;
        int sizes[] = {1 + random_below(&random, 6), 1 + random_below(&random, 6)};
        struct window y = random_window(&random, &grids[to], sizes);
        struct window x = random_window(&random, &grids[from], sizes);
        optrace_scope on_stream = optrace_enter_stream(streams[random_below(&random, 2)]);
        blend_into(y.view, x.view, i);
        optrace_exit(on_stream);
        for (int row = 0; row < sizes[0]; row++)
            for (int column = 0; column < sizes[1]; column++)
                *cell(y, row, column) =
                    2 * *cell(x, row, column) + (float)(i + sizes[0] * sizes[1]);
    }
    optrace_exit(scope);
    bool ok = is_right(&grids[0]) && is_right(&grids[1]) && is_right(&grids[2]);
    optrace_exit(arena);
    return ok;
}

static void test_strided_views(void)
{
    int wrong = 0;
    struct counts before = counts_now();
    for (uint64_t seed = 1; seed <= 60; seed++)
        wrong += !random_program_agrees(seed, false) + !random_program_agrees(seed, true);
    struct counts since = counts_since(before);
    expect(!wrong && since.races > 0, "random racy launches on strided views agree with plain C");
    expect(since.launches == INT64_C(120) * 6, "they copy nothing");
    expect(since.built <= 4, "a kernel is built again only for other last strides of 1");
}

static void test_plain_pointers(void)
{
    struct grid x = new_grid(0), y = new_grid(1000);
    add_scaled(optrace_select(y.tensor, 0, 5), 2, optrace_select(x.tensor, 0, 3));
    for (int i = 0; i < SIDE; i++)
        y.cells[5 * SIDE + i] += 2 * x.cells[3 * SIDE + i];
    expect(is_right(&y), "an unchanged kernel works on rows, and touches nothing past its grid");

    add_scaled(optrace_select(y.tensor, 1, 7), -1, optrace_select(x.tensor, 1, 1));
    for (int i = 0; i < SIDE; i++)
        y.cells[i * SIDE + 7] -= x.cells[i * SIDE + 1];
    expect(is_right(&y), "it works on columns, which are packed for it");
}

static void test_replay(void)
{
    struct grid x = new_grid(0), y = new_grid(1000);
    optrace_stream side = optrace_new_stream();
    struct counts before = {0};
    for (int row = 0; row < 6; row++) {
        if (row == 1)
            before = counts_now();
        optrace_scope trace = optrace_enter_trace("rows");
        optrace_scope parallel = optrace_enter_parallel();
        for (int i = 0; i < 4; i++) {
            optrace_scope on_stream = optrace_enter_stream(i % 2 ? side : CURRENT);
            add_scaled(optrace_select(y.tensor, 0, row + i), row - i,
                       optrace_select(x.tensor, 0, row));
            optrace_exit(on_stream);
            for (int k = 0; k < SIDE; k++)
                y.cells[(row + i) * SIDE + k] += (float)(row - i) * x.cells[row * SIDE + k];
        }
        optrace_exit(parallel);
        optrace_exit(trace);
    }
    struct counts since = counts_since(before);
    expect(is_right(&y) && since.hits == 5 && since.traces == 0 && since.races == 0,
           "launches replay with new offsets and scalars");
}

static void add_twice(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_tensor y = out[0].tensor = optrace_add(in[0].tensor, in[0].tensor);
    optrace_sym n = optrace_size_sym(y, 0);
    optrace_launch_sym(saxpy, 1, &n,
                       ARGUMENTS(optrace_scalar_sym(n), in[1].tensor, in[0].tensor, y));
}

static void test_compiled_function(void)
{
    optrace_function function = optrace_compile("add_twice", add_twice, 2, 1);
    optrace_set_skip_body(function, true);
    optrace_tensor x = vector(2);
    struct counts before = counts_now();
    bool ok = true;
    for (int i = 0; i < 12; i++) {
        optrace_value in[] = {{optrace_narrow(x, 0, i, 2 + i / 3)}, {optrace_scalar(i)}}, out;
        optrace_call(function, in, &out, NULL, 0);
        ok &= holds(out.tensor, (float)(4 + 2 * i));
    }
    expect(ok && counts_since(before).traces <= 3,
           "a compiled function replays a launch with new sizes");
    optrace_free_function(function);
}

static void test_among_fused_ops(void)
{
    optrace_tensor x = vector(3);
    optrace_scope trace = optrace_enter_trace("between");
    optrace_tensor y = optrace_add(x, x), twin = optrace_add(x, x), early = optrace_add(y, x);
    add_scaled(y, 10, optrace_add(x, x));
    add_scaled(x, 1, twin);
    optrace_tensor sum = optrace_keep(optrace_add(optrace_add(y, early), optrace_add(x, x)));
    optrace_exit(trace);
    expect(holds(sum, 66 + 9 + 18), "no op is shared or moved across a launch that it depends on");
}

static void test_races(void)
{
    struct grid x = new_grid(0), y = new_grid(0);
    optrace_stream side = optrace_new_stream();
    optrace_device_synchronize();
    struct counts before = counts_now();
    optrace_scope on_side = optrace_enter_stream(side);
    blend_into(optrace_narrow(y.tensor, 1, 0, 1), optrace_narrow(x.tensor, 1, 0, 1), 0);
    optrace_exit(on_side);
    blend_into(optrace_narrow(y.tensor, 1, 1, 1), optrace_narrow(x.tensor, 1, 0, 1), 0);
    expect(counts_since(before).races == 0, "neighbouring columns, and two reads, do not race");

    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    blend_into(optrace_narrow(x.tensor, 0, 4, 1), optrace_narrow(y.tensor, 0, 4, 1), 0);
    expect_error("race", "launch on main", "a row races with a column");
    optrace_exit(strict);

    optrace_tensor a = vector(1), b = vector(5);
    optrace_device_synchronize();
    struct backend_gate *gate = hold(side);
    put_on(side, a, 2);
    add_scaled(b, 10, a);
    let_go(gate);
    expect(holds(b, 25), "a launch that would overtake a write is repaired");
}

static void test_groups(void)
{
    static const char signature[] =
        "sums(out i32 totals, in i32 x, local i32 tile[32]) group[32] deterministic";
    static const char opencl[] =
        "kernel void sums(global int *totals, global const int *x, local int *tile)\n"
        "{\n"
        "    local int last;\n"
        "    size_t i = get_local_id(0);\n"
        "    tile[i] = x[get_global_id(0)];\n"
        "    if (i == 31) last = tile[i];\n"
        "    barrier(CLK_LOCAL_MEM_FENCE);\n"
        "    for (int k = 1; i == 0 && k < 31; k++) tile[0] += tile[k];\n"
        "    if (i == 0) totals[get_group_id(0)] = tile[0] + last;\n"
        "}\n";
    static const char cuda[] =
        "extern \"C\" __global__ void sums(int *totals, const int *x)\n"
        "{\n"
        "    extern __shared__ int tile[];\n"
        "    tile[threadIdx.x] = x[blockIdx.x * 32 + threadIdx.x];\n"
        "    __syncthreads();\n"
        "    for (int k = 1; threadIdx.x == 0 && k < 32; k++) tile[0] += tile[k];\n"
        "    if (threadIdx.x == 0) totals[blockIdx.x] = tile[0];\n"
        "}\n";
    enum { GROUPS = 200 };
    static int32_t numbers[GROUPS * 32];
    for (int i = 0; i < GROUPS * 32; i++)
        numbers[i] = i;
    optrace_tensor x = optrace_empty(OPTRACE_I32, SHAPE(GROUPS, 32));
    optrace_write(x, numbers, sizeof numbers);
    optrace_kernel kernels[] = {optrace_define_kernel(signature, opencl, cuda),
                                optrace_define_portable_kernel(signature, opencl)};
    for (int i = 0; i < 2; i++) {
        int32_t got[GROUPS] = {0};
        optrace_tensor totals = optrace_empty(OPTRACE_I32, SHAPE(GROUPS));
        optrace_write(totals, got, sizeof got);
        optrace_scope trace = optrace_enter_trace("sums");
        optrace_launch(kernels[i], SHAPE(optrace_numel(x)), ARGUMENTS(totals, x));
        optrace_free_kernel(kernels[i]);
        optrace_exit(trace);
        optrace_read(totals, got, sizeof got);
        bool ok = true;
        for (int group = 0; group < GROUPS; group++)
            ok &= got[group] == 32 * 32 * group + 31 * 16;
        expect(ok, "%s shares local memory, and outlives its handle",
               i ? "a portable kernel" : "a kernel with two sources");
    }
}

static void test_signed_bytes(void)
{
    optrace_kernel kernel = optrace_define_portable_kernel(
        "widen(out f32 y, in i8 x)",
        "kernel void widen(global float *y, global const char *x)\n"
        "{ size_t i = get_global_id(0);\n"
        "  y[i] = x[i] + (unsigned char)x[i] + (signed char)x[i]; }\n");
    optrace_tensor x = optrace_cast(vector(-3), OPTRACE_I8), y = vector(0);
    expect(holds(optrace_cast(x, OPTRACE_F32), -3), "an i8 keeps its sign in a generated kernel");
    optrace_launch(kernel, SHAPE(LENGTH), ARGUMENTS(y, x));
    expect(holds(y, -3 + 253 - 3), "a portable kernel's char is signed");
    optrace_free_kernel(kernel);
}

static void test_portable_declarations(void)
{
    optrace_kernel kernel = optrace_define_portable_kernel(
        "spaces(out f32 y, in f32 x) group[64]",
        "static inline __attribute__((always_inline))\n"
        "float corner(local float row[], local float (*rows)[8]) { return row[1] + rows[7][7]; }\n"
        "kernel void spaces(global float y[], constant float x[])\n"
        "{\n"
        "    constant float weights[2] = {3, 3};\n"
        "    local float tile[8][8];\n"
        "    local float (*rows)[8] = tile;\n"
        "    size_t i = get_local_id(0);\n"
        "    rows[i / 8][i % 8] = x[i];\n"
        "    barrier(CLK_LOCAL_MEM_FENCE);\n"
        "    y[i] = weights[i % 2] * corner(tile[0], rows);\n"
        "}\n");
    optrace_tensor y = vector(0);
    optrace_launch(kernel, SHAPE(LENGTH), ARGUMENTS(y, vector(2)));
    expect(holds(y, 12),
           "the portable subset has array parameters, attributes and inner constants");
    optrace_free_kernel(kernel);
}

static void test_grids(void)
{
    optrace_kernel census = optrace_define_portable_kernel(
        "census(inout i32 counts[3], in f32 nothing[n, 2])",
        "#define SIZE(axis) get_global_size(axis)\n"
        "kernel void census(global int *counts, global const float *nothing)\n"
        "{\n"
        "    atomic_inc(&counts(0));\n"
        "    atomic_add(&counts(1), (int)(get_global_id(0) + get_global_id(1) * "
        "get_global_id(2)));\n"
        "    atomic_max(&counts(2), (int)(SIZE(0) * 100 + SIZE(1) * 10 + SIZE(2) + n * 1000));\n"
        "}\n");
    int32_t got[3] = {0};
    optrace_tensor counts = optrace_empty(OPTRACE_I32, SHAPE(3));
    optrace_tensor nothing = optrace_empty(OPTRACE_F32, SHAPE(0, 2));
    optrace_write(counts, got, sizeof got);
    optrace_launch(census, SHAPE(7, 5, 3), ARGUMENTS(counts, nothing));
    optrace_launch(census, SHAPE(7, 0), ARGUMENTS(counts, nothing));
    optrace_read(counts, got, sizeof got);
    expect(got[0] == 105 && got[1] == 21 * 15 + 7 * 10 * 3 && got[2] == 753,
           "a grid has exactly its items on three axes, and an argument may be empty");
    optrace_free_kernel(census);
}

static void test_source_from_files(void)
{
    optrace_kernel twice = optrace_define_portable_kernel(
        "twice(inout f32 y)", "\xef\xbb\xbf#define TWICE(x) \\\r\n    ((x) * 2)\r\n"
                              "\xef\xbb\xbf// In place\rkernel void twice(global float *y)\r"
                              "{\r    y[get_global_id(0)] = TWICE(y[get_global_id(0)]);\r}");
    optrace_tensor y = vector(4);
    optrace_launch(twice, SHAPE(LENGTH), 1, &y);
    expect(holds(y, 8), "a source may have byte-order marks, and any kind of line end");
    optrace_free_kernel(twice);
}

static void test_build_errors(void)
{
    optrace_kernel broken =
        optrace_define_portable_kernel("broken(out f32 y)", "kernel void broken(\n"
                                                            "    global float *y\n"
                                                            ")\n"
                                                            "{\n"
                                                            "    *y = no_such_name;\n"
                                                            "}\n");
    optrace_tensor y = vector(4);
    optrace_launch(broken, SHAPE(1), 1, &y);
    const char *message = optrace_error() ? optrace_error()->message : "";
    tap_ok(strstr(message, "broken:5") || strstr(message, "broken(5)"),
           "the log has the user's line");
    expect_error("kernel_build_failed", "no_such_name", "a compile error shows the log");
    expect(holds(y, 4), "it loses nothing");
    optrace_free_kernel(broken);

    bool is_cuda = strncmp(optrace_device_name(), "cuda", 4) == 0;
    optrace_kernel half =
        optrace_define_kernel("saxpy(i32 n, f32 a, in f32 x, inout f32 y)",
                              is_cuda ? saxpy_opencl : NULL, is_cuda ? NULL : saxpy_cuda);
    optrace_launch(half, SHAPE(1), ARGUMENTS(optrace_scalar_int(1), optrace_scalar(1), y, y));
    expect_error("no_kernel_source", "'saxpy' has no", "a device needs a source of its own kind");
    optrace_free_kernel(half);
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    saxpy = optrace_define_kernel("saxpy(i32 n, f32 a, in f32 x, inout f32 y)", saxpy_opencl,
                                  saxpy_cuda);
    bool has_f64 = runnable_dtype(OPTRACE_F64) == OPTRACE_F64;
    blend =
        optrace_define_portable_kernel(has_f64 ? BLEND_SIGNATURE("f64") : BLEND_SIGNATURE("f32"),
                                       has_f64 ? BLEND_SOURCE("double") : BLEND_SOURCE("float"));
    test_strided_views();
    test_plain_pointers();
    test_replay();
    test_compiled_function();
    test_among_fused_ops();
    test_races();
    test_groups();
    test_portable_declarations();
    test_signed_bytes();
    test_grids();
    test_source_from_files();
    test_build_errors();
    optrace_free_kernel(saxpy);
    optrace_free_kernel(blend);
    optrace_exit(arena);
    return tap_done();
}
