#include "faults/scenes.h"

#include "conformance/process.h"
#include "format/analysis.h"
#include "format/show.h"
#include "interop/driver.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

bool has_second_device;

/* A scratch tensor of a new size makes a trace's key new, so its plan is compiled afresh. */
static void make_trace_new(void)
{
    static int64_t size;
    optrace_empty(OPTRACE_U8, SHAPE(++size));
}

static bool play_one_op(void)
{
    return holds(optrace_neg(vector(3)), -3);
}

static bool play_streams(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_event start = optrace_new_timing_event(), end = optrace_new_timing_event();
    optrace_tensor x = vector(2);
    optrace_set_name(x, "x");
    optrace_record_stream(x, side);
    optrace_record_event(start, CURRENT);
    optrace_wait_event(start, side);
    put_on(side, optrace_narrow(x, 0, 0, LENGTH), 3);
    optrace_record_event(end, side);
    bool right = holds(x, 3); /* a race, which is repaired */
    while (!optrace_event_query(end))
        continue;
    right = optrace_elapsed_ms(start, end) >= 0 && right;
    optrace_sync_dealloc(end, CURRENT, x);
    return right;
}

static bool play_trace(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_tensor x = vector(2);
    optrace_scope trace = optrace_enter_trace("compiled afresh");
    make_trace_new();
    optrace_tensor y = optrace_mul(x, optrace_sum(x, 0));
    optrace_scope parallel = optrace_enter_parallel();
    put_on(side, x, 3);
    optrace_exit(parallel);
    optrace_tensor z = optrace_keep(optrace_add(x, y));
    optrace_exit(trace);
    return holds_on(side, z, 3 + 2 * 2 * LENGTH);
}

/* Its launches fork and join, as those of a CUDA graph do, and its plan is used twice. */
static bool play_replay(void)
{
    optrace_stream sides[] = {optrace_new_stream(), optrace_new_stream()};
    optrace_tensor x = vector(1);
    for (int step = 0; step < 2; step++) {
        optrace_scope trace = optrace_enter_trace("replayed"), parallel = optrace_enter_parallel();
        optrace_tensor halves[2];
        for (int i = 0; i < 2; i++) {
            optrace_fork(CURRENT, sides[i]);
            halves[i] = optrace_neg(x);
        }
        optrace_exit(parallel);
        x = optrace_keep(optrace_add(halves[0], halves[1]));
        optrace_exit(trace);
    }
    return holds(x, 4);
}

static bool play_product(void)
{
    optrace_tensor x = optrace_reshape(vector(2), SHAPE(8, 8));
    optrace_tensor index = optrace_empty(OPTRACE_I64, SHAPE(2));
    optrace_write(index, (int64_t[]){7, 0}, 2 * sizeof(int64_t));
    optrace_scope trace = optrace_enter_trace("product");
    make_trace_new();
    optrace_tensor rows = optrace_index_select(x, 0, index);
    optrace_tensor y = optrace_keep(optrace_matmul(rows, optrace_transpose(x, 0, 1)));
    optrace_exit(trace);
    return holds(y, 2 * 2 * 8);
}

static void scale_and_add(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_scope annotation = optrace_enter_annotation("scaled");
    optrace_tensor factor = optrace_add(in[1].tensor, optrace_scalar(1));
    out[0].tensor = optrace_add(optrace_mul(in[0].tensor, factor), in[0].tensor);
    optrace_exit(annotation);
    out[1].event = optrace_new_event();
    optrace_record_event(out[1].event, CURRENT);
}

/* It is traced for one size and then for any, and then meets its guards. */
static bool play_function(void)
{
    static const int64_t sizes[] = {48, 40, 56, 56};
    optrace_function f = optrace_compile("scale", scale_and_add, 2, 2);
    optrace_set_skip_body(f, true);
    optrace_tensor x = vector(2);
    bool right = true;
    for (int i = 0; i < LIST_LENGTH(sizes); i++) {
        optrace_value out[2],
            in[] = {{.tensor = optrace_narrow(x, 0, 0, sizes[i])}, {.tensor = optrace_scalar(i)}};
        optrace_call(f, in, out, NULL, 0);
        right = holds(out[0].tensor, 2 * (float)(i + 1) + 2) && right;
    }
    right = optrace_explain(f) && right;
    optrace_free_function(f);
    return right;
}

static void is_small(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out->tensor = optrace_lt(in->tensor, optrace_scalar(5));
}

static void twice(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out->tensor = optrace_add(in->tensor, in->tensor);
}

static void double_up(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_while(is_small, twice, 1, in, out, config);
}

/* The loop runs its bodies in the first call, and traces them in the second. */
static bool play_loop(void)
{
    optrace_value x = {.tensor = optrace_narrow(vector(2), 0, 0, 1)}, run = {0}, traced = {0};
    optrace_function f = optrace_compile("double_up", double_up, 1, 1);
    optrace_call(f, &x, &run, NULL, 0);
    optrace_set_skip_body(f, true);
    optrace_call(f, &x, &traced, NULL, 0);
    optrace_free_function(f);
    return holds(run.tensor, 8) && holds(traced.tensor, 8);
}

static void add_next(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    *out = optrace_expr_add(*in, optrace_expr_load_shifted(*in, 1, (int64_t[]){1}, *in));
}

static void add_pair(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    *out = optrace_expr_add(in[0], in[1]);
}

static bool play_formulas(void)
{
    optrace_tensor x = vector(2), y, total;
    optrace_scope trace = optrace_enter_trace("formulas");
    make_trace_new();
    optrace_pointwise(add_next, 1, &x, 1, &y, NULL);
    optrace_reduce(NULL, add_pair, 0, 1, &y, 1, &total, NULL);
    optrace_keep(total);
    optrace_exit(trace);
    return holds(total, 4 * LENGTH);
}

static bool play_scan_and_sort(void)
{
    optrace_tensor x = vector(2), best, position;
    optrace_scope trace = optrace_enter_trace("order");
    make_trace_new();
    optrace_topk(optrace_cumsum(optrace_abs(x), 0), 1, 0, &best, &position);
    optrace_keep(best);
    optrace_exit(trace);
    return holds(best, 2 * LENGTH);
}

static int count_call(const optrace_invocation *invocation)
{
    ++*(int *)invocation->user;
    return 0;
}

static bool play_own_kernel(void)
{
    int calls = 0;
    optrace_kernel kernel = optrace_define_portable_kernel(
        "shift(f32 a, inout f32 x)",
        "kernel void shift(float a, global float *x) { x[get_global_id(0)] += a; }");
    optrace_kernel call = optrace_define_native_call("look(in x)", count_call, &calls);
    optrace_tensor x = vector(2);
    optrace_scope trace = optrace_enter_trace("own kernel");
    optrace_launch(kernel, SHAPE(LENGTH), 2, (optrace_tensor[]){optrace_scalar(3), x});
    optrace_launch(call, 0, NULL, 1, &x);
    optrace_exit(trace);
    optrace_free_kernel(kernel);
    optrace_free_kernel(call);
    return holds(x, 5) && calls == 1;
}

static bool play_two_devices(void)
{
    const char *own = optrace_current_device(), *other = is_on_cuda() ? "cuda:1" : "opencl:1";
    optrace_tensor there = optrace_to_device(vector(3), has_second_device ? other : own);
    return holds(optrace_to_device(there, own), 3);
}

static int negate_on_host(const optrace_invocation *call)
{
    for (int i = 0; i < LENGTH; i++)
        ((float *)call->arguments[0].data)[i] *= -1;
    return 0;
}

static bool play_host_memory(void)
{
    optrace_kernel negate = optrace_define_host_function("negate(inout x)", negate_on_host, NULL);
    optrace_tensor staging = optrace_empty_host(OPTRACE_F32, SHAPE(LENGTH)), x = vector(2);
    optrace_copy(staging, x);
    optrace_launch(negate, 0, NULL, 1, &staging);
    optrace_free_kernel(negate);
    float *data = optrace_host_data(staging, OPTRACE_ACCESS_READ); /* a race */
    optrace_copy(x, optrace_wrap_host(data, OPTRACE_F32, SHAPE(LENGTH)));
    return holds(x, -2);
}

static struct {
    void *queue, *buffer;
    float value;
} theirs;

void prepare_scenes(void)
{
    start_with_driver();
    driver->use_context(false);
    theirs.queue = driver->queue_new();
    theirs.buffer = driver->buffer_new(VECTOR_BYTES);
}

static bool play_wrapping(void)
{
    optrace_scope scope = optrace_enter_stream(driver->wrap_queue(theirs.queue));
    optrace_tensor x = wrap_vector(theirs.buffer, 0);
    optrace_event done = optrace_new_event();
    put(x, ++theirs.value);
    optrace_record_event(done, CURRENT);
    optrace_exit(scope);
    optrace_wait_event(driver->wrap_event(driver->lend_event(done)), CURRENT);
    struct stretch lent = driver->lend(vector(1), OPTRACE_ACCESS_READ);
    return holds(x, theirs.value) && holds(wrap_vector(lent.buffer, lent.offset), 1);
}

/* These outlive the arena. */
static struct {
    optrace_stream writer, reader;
    optrace_tensor shared, other;
    float value;
    bool is_written;
} lasting;

/* The trace may fail between noting its wait and queueing it. */
static bool play_lasting(void)
{
    if (!lasting.other.id) {
        optrace_stream writer = optrace_new_stream(), reader = optrace_new_stream();
        optrace_tensor shared = vector(0), other = vector(0);
        lasting.writer = optrace_keep_stream(writer);
        lasting.reader = optrace_keep_stream(reader);
        lasting.shared = optrace_keep(shared);
        lasting.other = optrace_keep(other);
        optrace_device_synchronize();
    }
    put_on(lasting.writer, lasting.shared, ++lasting.value);
    lasting.is_written = !optrace_error();
    optrace_scope trace = optrace_enter_trace("a wait after work");
    put_on(lasting.reader, lasting.other, 1);
    optrace_wait_stream(lasting.reader, lasting.writer);
    optrace_exit(trace);
    return true;
}

static bool lasting_is_right(void)
{
    return !lasting.is_written || holds_on(lasting.reader, lasting.shared, lasting.value);
}

static bool inspect_text(struct text *out)
{
    static const char text[] =
        "optrace 1\ninput x: f32[n, 4]\nside = new_stream()\n"
        "y = softmax(x, 1) @side\nwait_stream(side, main)\n"
        "z = narrow(y, 1, 0, 2)\nfill(z, 0)\nv, i = topk(y, 1, 1)\noutput y\n";
    struct program program;
    struct survey survey = {0};
    struct findings findings = {0};
    bool ok = ot_program_from_string(&program, "text", text) &&
              ot_survey_program(&survey, &program) && ot_check_program(&survey, &findings) &&
              ot_show_picture(&findings, out) && ot_fix_program(&survey, true, out) &&
              ot_show_plans(&program, DIALECT_CUDA, out);
    ARRAY_RELEASE(findings.list);
    ot_survey_release(&survey);
    ot_program_release(&program);
    return ok;
}

/* What the command does with a file. The first whole output stands for the right one. */
static bool play_text(void)
{
    static struct text first;
    struct text out = {0};
    bool right = inspect_text(&out) && !optrace_error();
    if (right && !first.bytes.count)
        ARRAY_MOVE(first.bytes, out.bytes);
    else if (right)
        right = strcmp(ot_text_string(&first), ot_text_string(&out)) == 0;
    ot_text_release(&out);
    return right;
}

static bool play_shards(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/model.safetensors.index.json", scratch_folder());
    optrace_safetensors_save_shards(path, 2, (optrace_tensor[]){vector(1), vector(2)},
                                    (const char *[]){"a", "b"}, 1);
    optrace_safetensors file = optrace_safetensors_open(path);
    bool right = holds(optrace_safetensors_load(file, "b"), 2);
    optrace_free_safetensors(file);
    return right;
}

const struct scene scenes[] = {{"one op", play_one_op, NULL},
                               {"streams and events", play_streams, NULL},
                               {"a new trace", play_trace, NULL},
                               {"a replay", play_replay, NULL},
                               {"a product of indexed rows", play_product, NULL},
                               {"a compiled function", play_function, NULL},
                               {"a loop", play_loop, NULL},
                               {"formulas", play_formulas, NULL},
                               {"a scan and a sort", play_scan_and_sort, NULL},
                               {"a kernel and a native call", play_own_kernel, NULL},
                               {"two devices", play_two_devices, NULL},
                               {"host memory", play_host_memory, NULL},
                               {"wrapped objects", play_wrapping, NULL},
                               {"tensors that last", play_lasting, lasting_is_right},
                               {"a text program", play_text, NULL},
                               {"safetensors", play_shards, NULL},
                               {NULL, NULL, NULL}};
