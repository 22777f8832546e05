/* What the optimiser keeps of a program's order, what it stores, how it shares memory, and how many
 * launches and kernels it takes. Needs no device. */
#include "conformance/support.h"

#include "core/hash_table.h"
#include "trace/context.h"

#include <string.h>

/* A program is a list of words. Streams are a, b and c; events are 0 and 1, and only event 1
 * outlives the trace. "a+" updates a's own tensor, "a>0" records, "a<0" waits for an event, "a<b"
 * waits for a stream, and "a=b" copies b's tensor to a's. A plan is spelt in the same way, with "+"
 * for any launch. */
static const struct {
    const char *name, *program, *plan;
} cases[] = {
    {"a wait that orders work stays", "a+ a>0 b<0 b=a", "a+ a>0 b<0 b+"},
    {"so does one that orders no shared memory", "a+ b<a b+", "a+ b<a b+"},
    {"so does one at the end, for later work", "a+ b+ a<b", "a+ b+ a<b"},
    {"so does one at the start, for earlier work", "a<b a+", "a<b a+"},
    {"so does one for an event from outside", "a<0 a+", "a<0 a+"},
    {"a repeated wait goes", "a+ b<a b+ b<a b+", "a+ b<a b+"},
    {"it stays if there is new work to wait for", "a+ b<a b+ a+ b<a b+", "a+ b<a b+ a+ b<a b+"},
    {"a wait that a chain implies goes", "a+ b<a b+ c<b c<a c+", "a+ b<a b+ c<b c+"},
    {"so does one that a later wait covers", "a+ b<a b+ c<a c<b c+", "a+ b<a b+ c<b c+"},
    {"unless work lies between the two", "a+ b<a b+ c<a c+ c<b c+", "a+ b<a b+ c<a c+ c<b c+"},
    {"a wait for the stream's own record goes, and ops fuse", "a+ a>0 a<0 a+", "a+"},
    {"a record that nothing can wait for goes", "a+ a>0 a+", "a+"},
    {"a record whose event escapes stays, and no write crosses it", "a+ a>1 a+", "a+ a>1 a+"},
    {"a record that is replaced unseen goes", "a+ a>0 a+ a>0 b<0 b+", "a+ a>0 b<0 b+"},
    {"no write crosses a wait", "a+ b+ a<b a=b", "a+ b+ a<b a+"},
    {"a race gets its wait", "a+ b=a", "a+ b<a b+"},
};

struct objects {
    optrace_stream streams[3];
    optrace_event events[2];
    optrace_tensor tensors[3];
};

static void call_word(const char *word, const struct objects *objects)
{
    optrace_stream stream = objects->streams[*word - 'a'];
    optrace_tensor own = objects->tensors[*word - 'a'];
    optrace_scope scope = optrace_enter_stream(stream), arena = optrace_enter_arena();
    if (word[1] == '+')
        optrace_copy(own, optrace_exp(own));
    else if (word[1] == '=')
        optrace_copy(own, objects->tensors[word[2] - 'a']);
    else if (word[1] == '>')
        optrace_record_event(objects->events[word[2] - '0'], stream);
    else if (word[2] >= 'a')
        optrace_wait_stream(stream, objects->streams[word[2] - 'a']);
    else
        optrace_wait_event(objects->events[word[2] - '0'], stream);
    optrace_exit(arena);
    optrace_exit(scope);
}

/* Each program first uses its streams in the order of their letters, and at most one event. */
static void spell_plan(const struct plan *plan, char event, struct text *text)
{
    for (uint32_t i = 0; plan && i < plan->steps.count; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        ot_text_printf(text, "%s%c", i ? " " : "", 'a' + step->stream);
        if (step->kind == STEP_LAUNCH)
            ot_text_add(text, "+");
        else if (step->kind == STEP_WAIT_STREAM)
            ot_text_printf(text, "<%c", 'a' + step->subject);
        else
            ot_text_printf(text, "%c%c", step->kind == STEP_RECORD ? '>' : '<', event);
    }
}

static optrace_scope enter_planning(void)
{
    struct scope *scope = ot_scope_enter_planning(current_context());
    return (optrace_scope){scope ? scope->id : 0};
}

static struct plan *exit_planning(optrace_scope scope, enum dialect_id dialect)
{
    struct target target = ot_typical_target(dialect);
    struct plan *plan = ot_recorder_plan(&current_context()->recorder, &target);
    optrace_exit(scope);
    return plan;
}

static optrace_tensor fake_tensor(int64_t rows, int64_t columns)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(rows, columns));
    optrace_exit(fake);
    return t;
}

static bool is_planned_as(const char *program, const char *wanted, enum dialect_id dialect)
{
    struct objects objects = {.events = {optrace_new_event(), optrace_new_event()}};
    for (int i = 0; i < 3; i++) {
        objects.streams[i] = optrace_new_stream();
        objects.tensors[i] = fake_tensor(1, LENGTH);
    }
    optrace_scope planning = enter_planning();
    for (const char *word = program; *word; word += strspn(word, " ")) {
        call_word(word, &objects);
        word += strcspn(word, " ");
    }
    optrace_free_event(objects.events[0]);
    struct plan *plan = exit_planning(planning, dialect);
    struct text text = {0};
    spell_plan(plan, strchr(program, '1') ? '1' : '0', &text);
    bool equal = strcmp(ot_text_string(&text), wanted) == 0;
    if (!equal)
        tap_note("'%s' became '%s'", program, ot_text_string(&text));
    ot_text_release(&text);
    ot_plan_free(plan);
    return equal;
}

static int64_t own_bytes(const struct plan *plan)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; plan && i < plan->buffers.count; i++)
        bytes += plan->buffers.items[i].bytes;
    return bytes;
}

/* Matrix products do not fuse with each other, so each needs memory for its result. */
static void test_memory(enum dialect_id dialect)
{
    enum { SIDE = 256, PRODUCTS = 40 };
    optrace_tensor input = fake_tensor(SIDE, SIDE), outputs[2];
    optrace_stream streams[2] = {optrace_new_stream(), optrace_new_stream()};
    for (int i = 0; i < 2; i++)
        outputs[i] = fake_tensor(SIDE, SIDE);
    optrace_scope planning = enter_planning(), arena = optrace_enter_arena();
    for (int i = 0; i < 2; i++) {
        optrace_fork(CURRENT, streams[i]);
        optrace_tensor t = input;
        for (int product = 0; product < PRODUCTS; product++)
            t = optrace_matmul(t, input);
        optrace_copy(outputs[i], t);
    }
    optrace_exit(arena);
    struct plan *plan = exit_planning(planning, dialect);
    int scratch = 0, scratch_uses = 0;
    for (uint32_t i = 0; plan && i < plan->buffers.count; i++)
        scratch += plan->buffers.items[i].storage == NO_INDEX;
    for (uint32_t i = 0; plan && i < plan->uses.count; i++)
        scratch_uses += plan->buffers.items[plan->uses.items[i].buffer].storage == NO_INDEX;
    expect(own_bytes(plan) == sizeof(float[4][SIDE][SIDE]),
           "two chains of %d products take the memory of four", PRODUCTS);
    expect(scratch_uses == scratch, "unordered streams share no buffer");
    ot_plan_free(plan);
}

/* A product of each width in turn, each on the next stream, which waits for the one before. */
static void test_widths(enum dialect_id dialect, int stream_count)
{
    static const int64_t widths[] = {256, 2048, 256, 512, 1536, 768, 1024, 256, 1280, 16};
    enum { ROWS = 512, LAYERS = LIST_LENGTH(widths) - 1 };
    optrace_tensor t = fake_tensor(ROWS, widths[0]), weights[LAYERS];
    optrace_stream streams[] = {optrace_new_stream(), optrace_new_stream(), optrace_new_stream()};
    for (int i = 0; i < LAYERS; i++)
        weights[i] = fake_tensor(widths[i], widths[i + 1]);
    optrace_scope planning = enter_planning(), arena = optrace_enter_arena();
    int64_t most_live = 0;
    for (int i = 0; i < LAYERS; i++) {
        optrace_wait_stream(streams[i % stream_count], CURRENT);
        optrace_fork(CURRENT, streams[i % stream_count]);
        t = optrace_matmul(t, weights[i]);
        int64_t live = ROWS * (widths[i + 1] + (i ? widths[i] : 0)) * (int64_t)sizeof(float);
        most_live = live > most_live ? live : most_live;
    }
    optrace_keep(t);
    optrace_exit(arena);
    struct plan *plan = exit_planning(planning, dialect);
    double overhead = (double)own_bytes(plan) / (double)most_live;
    expect(overhead >= 1 && overhead <= 1.1,
           "layers of many widths on %d streams take %.2f times the most that is live",
           stream_count, overhead);
    ot_plan_free(plan);
}

static optrace_tensor square_of(optrace_tensor t)
{
    return optrace_mul(t, t);
}

static optrace_tensor two_shared_values(optrace_tensor a, optrace_tensor b)
{
    optrace_tensor first = optrace_exp(a), second = optrace_log(b);
    return optrace_div(optrace_add(first, second), optrace_sub(first, second));
}

static optrace_tensor differences(optrace_tensor t)
{
    int64_t length = optrace_size(t, 1) - 1;
    return optrace_sub(optrace_narrow(t, 1, 1, length), optrace_narrow(t, 1, 0, length));
}

static optrace_tensor shifted_product(optrace_tensor a, optrace_tensor b)
{
    return differences(optrace_mul(a, b));
}

static optrace_tensor shifted_power(optrace_tensor a, optrace_tensor b)
{
    return differences(optrace_pow(optrace_sin(a), optrace_cos(b)));
}

static optrace_tensor costly_row(optrace_tensor a, optrace_tensor b)
{
    return optrace_mul(a, optrace_exp(optrace_narrow(b, 0, 0, 1)));
}

static optrace_tensor costly_column(optrace_tensor a, optrace_tensor b)
{
    return optrace_mul(a, optrace_exp(optrace_narrow(b, 1, 0, 1)));
}

static optrace_tensor many_squarings(optrace_tensor a, optrace_tensor b)
{
    for (int i = 0; i < 100; i++)
        a = square_of(optrace_add(a, square_of(a)));
    return optrace_add(a, b);
}

/* The first launch scales the seed. */
static optrace_tensor gradient_of_three_steps(optrace_tensor a, optrace_tensor b)
{
    optrace_scope tape = optrace_enter_grad(1, &a);
    for (int step = 0; step < 3; step++) {
        optrace_tensor sum = optrace_scalar(0);
        for (int k = 0; k < 5; k++) {
            optrace_tensor rows = optrace_narrow(a, 0, (int[]){1, 0, 2, 1, 1}[k], 4094);
            optrace_tensor part = optrace_narrow(rows, 1, (int[]){1, 1, 1, 0, 2}[k], 4094);
            sum = k ? optrace_add(sum, part) : optrace_mul(part, optrace_scalar(-4));
        }
        sum = optrace_pad(optrace_pad(sum, 0, 1, 1, 0), 1, 1, 1, 0);
        a = optrace_add(a, optrace_mul(sum, optrace_scalar(0.2)));
    }
    optrace_backward(a, b, &a);
    optrace_exit(tape);
    return a;
}

/* Over tensors that no cache holds. */
static const struct {
    const char *name;
    optrace_tensor (*compute)(optrace_tensor a, optrace_tensor b);
    uint32_t launches;
} storing_cases[] = {
    {"unrelated values that are each read twice share one loop", two_shared_values, 1},
    {"a product that is read at two shifts is computed twice", shifted_product, 1},
    {"a costly value that is read so is stored", shifted_power, 2},
    {"so is a costly row that every row reads", costly_row, 2},
    {"a costly column is not, for it leaves the inner loop", costly_column, 1},
    {"values that are read twice, 200 deep, are computed once each", many_squarings, 1},
    {"a stencil's gradient takes one launch a step", gradient_of_three_steps, 4},
};

static void test_storing(enum dialect_id dialect)
{
    optrace_tensor a = fake_tensor(4096, 4096), b = fake_tensor(4096, 4096);
    for (int i = 0; i < LIST_LENGTH(storing_cases); i++) {
        optrace_scope planning = enter_planning(), arena = optrace_enter_arena();
        optrace_keep(storing_cases[i].compute(a, b));
        optrace_exit(arena);
        struct plan *plan = exit_planning(planning, dialect);
        expect(plan && plan->launches.count == storing_cases[i].launches, "%s",
               storing_cases[i].name);
        ot_plan_free(plan);
    }
}

/* Each sets y from x, which has the same shape. */
static void normalise_rows(optrace_tensor y, optrace_tensor x)
{
    optrace_copy(y, optrace_softmax(x, 1));
}

static void centre_columns(optrace_tensor y, optrace_tensor x)
{
    optrace_copy(y, optrace_sub(x, optrace_mean(x, 0)));
}

static void update_parts(optrace_tensor y, optrace_tensor x)
{
    for (int64_t part = 0, start = 0; part < 4; start += ++part)
        optrace_copy(optrace_narrow(y, 0, start, part + 1),
                     optrace_exp(optrace_narrow(x, 0, start, part + 1)));
}

static void apply_layer(optrace_tensor y, optrace_tensor x)
{
    optrace_tensor weight = fake_tensor(optrace_size(x, 1), optrace_size(x, 1));
    optrace_tensor bias = fake_tensor(1, optrace_size(x, 1));
    optrace_copy(y, optrace_add(optrace_relu(optrace_add(optrace_matmul(x, weight), bias)), x));
}

typedef void step_function(optrace_tensor y, optrace_tensor x);

static struct plan *plan_step(step_function *step, int64_t rows, int64_t columns,
                              enum dialect_id dialect)
{
    optrace_scope outer = optrace_enter_arena();
    optrace_tensor x = fake_tensor(rows, columns), y = fake_tensor(rows, columns);
    optrace_scope planning = enter_planning(), arena = optrace_enter_arena();
    step(y, x);
    optrace_exit(arena);
    struct plan *plan = exit_planning(planning, dialect);
    optrace_exit(outer);
    return plan;
}

static void test_epilogue(enum dialect_id dialect)
{
    struct plan *plan = plan_step(apply_layer, 1000, 500, dialect);
    expect(plan && plan->launches.count == 1 && plan->buffers.count == 4,
           "a product with a bias, an activation and a residual is one launch, with no temporary");
    ot_plan_free(plan);
}

/* The sizes are past those that may be literals, and reach from small work to large. */
static void test_varying_size(step_function *step, const char *name, int axis,
                              enum dialect_id dialect)
{
    enum { SIZES = 200, MAX_KERNELS = 16 };
    struct index_map names = {0};
    uint32_t count = 0;
    for (int64_t i = 0; i < SIZES; i++) {
        int64_t size = 65 + i + i * i / 4;
        struct plan *plan = plan_step(step, axis ? 300 : size, axis ? size : 300, dialect);
        for (uint32_t k = 0; plan && k < plan->kernels.count; k++) {
            const char *kernel = plan->kernels.items[k].name;
            uint32_t *known = index_map_at(&names, XXH3_64bits(kernel, strlen(kernel)));
            if (known && *known == NO_INDEX)
                *known = count++;
        }
        ot_plan_free(plan);
    }
    ot_index_map_release(&names);
    expect(count && count <= MAX_KERNELS, "%s: %d sizes of axis %d take %u kernels", name, SIZES,
           axis, count);
}

static void test_kernels(enum dialect_id dialect)
{
    test_epilogue(dialect);
    for (int axis = 0; axis < 2; axis++) {
        test_varying_size(normalise_rows, "softmax", axis, dialect);
        test_varying_size(centre_columns, "centred columns", axis, dialect);
        test_varying_size(update_parts, "small parts", axis, dialect);
        test_varying_size(apply_layer, "a layer", axis, dialect);
    }
}

int main(void)
{
    prepare_process();
    optrace_scope arena = optrace_enter_arena();
    for (int i = 0; i < LIST_LENGTH(cases); i++)
        expect(is_planned_as(cases[i].program, cases[i].plan, DIALECT_OPENCL) &&
                   is_planned_as(cases[i].program, cases[i].plan, DIALECT_CUDA),
               "%s", cases[i].name);
    for (enum dialect_id dialect = DIALECT_OPENCL; dialect <= DIALECT_CUDA; dialect++) {
        test_memory(dialect);
        test_widths(dialect, 1);
        test_widths(dialect, 3);
        test_storing(dialect);
    }
    test_kernels(DIALECT_OPENCL);
    test_kernels(DIALECT_CUDA);
    optrace_exit(arena);
    return tap_done();
}
