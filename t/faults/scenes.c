#include "faults/scenes.h"

#include "conformance/support.h"
#include "format/analysis.h"
#include "format/show.h"

#include <string.h>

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
    static const char text[] = "optrace 1\ninput x: f32[n, 4]\nside = new_stream()\n"
                               "y = softmax(x, 1) @side\nwait_stream(side, main)\n"
                               "z = narrow(y, 1, 0, 2)\nfill(z, 0)\noutput y\n";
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

const struct scene scenes[] = {{"one op", play_one_op, NULL},
                               {"streams and events", play_streams, NULL},
                               {"a new trace", play_trace, NULL},
                               {"a replay", play_replay, NULL},
                               {"a product of indexed rows", play_product, NULL},
                               {"tensors that last", play_lasting, lasting_is_right},
                               {"a text program", play_text, NULL},
                               {NULL, NULL, NULL}};
