#include "transforms/trial.h"

#include "support/random.h"

#include <string.h>

enum { EXAMPLES = 3, MAX_FUNCTIONS = 16 };
/* Values are kept in the order of these. */
enum point { AT, ABOVE, BELOW, POINTS };

static const double step = 1e-5, rough = 2e-6, exact = 1e-10;

struct trial {
    const struct subject *subject;
    unsigned checks;
    int inputs, positions[MAX_INPUTS];
    /* Each example has its inputs and a cotangent. The first is moved both ways along `direction`.
     */
    optrace_value points[POINTS][MAX_INPUTS + 1], examples[EXAMPLES][MAX_INPUTS + 1];
    optrace_value batches[MAX_INPUTS + 1], direction[MAX_INPUTS];
    optrace_function f, vjp, made[MAX_FUNCTIONS];
    int made_count;

    optrace_value values[POINTS], gradients[POINTS][MAX_INPUTS + 1], tangent[2];
    optrace_value reverse_second[2 * MAX_INPUTS + 2], forward_second[2 * MAX_INPUTS + 2];
    optrace_value looped[3][EXAMPLES], mapped[3];
    optrace_value each[EXAMPLES][MAX_INPUTS + 1], nested[3][MAX_INPUTS + 1];
};

static void body(const optrace_value *in, optrace_value *out, const void *config)
{
    const struct trial *trial = config;
    optrace_tensor x[MAX_INPUTS];
    for (int i = 0; i < trial->inputs; i++)
        x[i] = in[i].tensor;
    out[0].tensor = trial->subject->compute(x, trial->subject->config);
}

static optrace_function owned(struct trial *trial, optrace_function f)
{
    return trial->made[trial->made_count++] = f;
}

static void call(struct trial *trial, optrace_function f, const optrace_value *in,
                 optrace_value *out)
{
    optrace_call(f, in, out, trial, 0);
}

static void draw_input(struct trial *trial, int input, int rank, const int64_t *shape,
                       uint64_t *seed)
{
    int64_t count = 1, batch[OPTRACE_MAX_RANK + 1] = {EXAMPLES};
    for (int axis = 0; axis < rank; axis++)
        count *= batch[axis + 1] = shape[axis];
    bool is_cotangent = input == trial->inputs;
    double values[MAX_TEST_ELEMENTS] = {0}, moves[MAX_TEST_ELEMENTS], moved[MAX_TEST_ELEMENTS];
    for (int64_t i = 0; i < EXAMPLES * count; i++)
        values[i] = is_cotangent ? random_uniform(seed, 0.5, 1.5)
                                 : random_uniform(seed, trial->subject->low, trial->subject->high);
    for (int64_t i = 0; i < count; i++)
        moves[i] = is_cotangent ? 0 : random_uniform(seed, -1, 1);
    trial->batches[input].tensor = upload(OPTRACE_F64, rank + 1, batch, values);
    for (int k = 0; k < EXAMPLES; k++)
        trial->examples[k][input].tensor = upload(OPTRACE_F64, rank, shape, values + k * count);
    for (int point = 0; point < POINTS; point++) {
        for (int64_t i = 0; i < count; i++)
            moved[i] = values[i] + (point == AT ? 0 : point == ABOVE ? step : -step) * moves[i];
        trial->points[point][input].tensor = upload(OPTRACE_F64, rank, shape, moved);
    }
    if (!is_cotangent)
        trial->direction[input].tensor = upload(OPTRACE_F64, rank, shape, moves);
}

static void prepare(struct trial *trial, uint64_t *seed)
{
    const char *at = trial->subject->shapes;
    trial->inputs = 1;
    for (const char *c = at; *c; c++)
        trial->inputs += *c == ',';
    int64_t shape[OPTRACE_MAX_RANK];
    for (int input = 0; input < trial->inputs; input++) {
        int rank = 0;
        at += strspn(at, ", ");
        at += *at == '-';
        for (char *end; *at && *at != ','; at = end + (*end == 'x'))
            shape[rank++] = strtol(at, &end, 10);
        trial->positions[input] = input;
        draw_input(trial, input, rank, shape, seed);
    }
    trial->f = owned(trial, optrace_compile(trial->subject->name, body, trial->inputs, 1));
    trial->vjp = owned(trial, optrace_vjp(trial->f, trial->inputs, trial->positions));
    optrace_scope fake = optrace_enter_fake();
    optrace_value result;
    call(trial, trial->f, trial->points[AT], &result);
    optrace_exit(fake);
    int rank = optrace_rank(result.tensor);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = optrace_size(result.tensor, axis);
    if (rank >= 0)
        draw_input(trial, trial->inputs, rank, shape, seed);
}

static void run_forward(struct trial *trial, optrace_function f, int inputs, optrace_value *out)
{
    optrace_value in[2 * MAX_INPUTS + 1];
    memcpy(in, trial->points[AT], (size_t)inputs * sizeof *in);
    memcpy(in + inputs, trial->direction, (size_t)trial->inputs * sizeof *in);
    call(trial, owned(trial, optrace_jvp(f, trial->inputs, trial->positions)), in, out);
}

/* A Hessian is symmetric, so both modes give its product with the direction. */
static void run_second(struct trial *trial)
{
    int n = trial->inputs;
    optrace_value in[2 * MAX_INPUTS + 2];
    memcpy(in, trial->points[AT], (size_t)(n + 1) * sizeof *in);
    memcpy(in + n + 1, trial->direction, (size_t)n * sizeof *in);
    in[2 * n + 1] = NUMBER(0);
    call(trial, owned(trial, optrace_vjp(trial->vjp, n, trial->positions)), in,
         trial->reverse_second);
    run_forward(trial, trial->vjp, n + 1, trial->forward_second);
}

/* All inputs are mapped, or only the first, or only the last. */
static bool is_mapped(const struct trial *trial, int choice, int input)
{
    return choice == 0 || input == (choice == 1 ? 0 : trial->inputs - 1);
}

static int choice_count(const struct trial *trial)
{
    return trial->inputs > 1 ? 3 : 1;
}

static void run_loop(struct trial *trial, int k)
{
    for (int choice = 0; choice < choice_count(trial); choice++) {
        optrace_value in[MAX_INPUTS];
        for (int i = 0; i < trial->inputs; i++)
            in[i] = trial->examples[is_mapped(trial, choice, i) ? k : 0][i];
        call(trial, trial->f, in, &trial->looped[choice][k]);
    }
}

static void run_mapped(struct trial *trial)
{
    for (int choice = 0; choice < choice_count(trial); choice++) {
        optrace_value in[MAX_INPUTS];
        int axes[MAX_INPUTS];
        for (int i = 0; i < trial->inputs; i++) {
            axes[i] = is_mapped(trial, choice, i) ? 0 : OPTRACE_NOT_MAPPED;
            in[i] = is_mapped(trial, choice, i) ? trial->batches[i] : trial->examples[0][i];
        }
        call(trial, owned(trial, optrace_vmap(trial->f, axes)), in, &trial->mapped[choice]);
    }
}

static void run_nested(struct trial *trial)
{
    int n = trial->inputs;
    optrace_function mapped = owned(trial, optrace_vmap(trial->f, NULL));
    optrace_function checkpoint = owned(trial, optrace_checkpoint(trial->f));
    call(trial, owned(trial, optrace_vmap(trial->vjp, NULL)), trial->batches, trial->nested[0]);
    call(trial, owned(trial, optrace_vjp(mapped, n, trial->positions)), trial->batches,
         trial->nested[1]);
    call(trial, owned(trial, optrace_vjp(checkpoint, n, trial->positions)), trial->points[AT],
         trial->nested[2]);
}

enum {
    VALUES_AT,
    GRADIENTS_AT = VALUES_AT + POINTS,
    LOOP = GRADIENTS_AT + POINTS,
    EACH_GRADIENT = LOOP + EXAMPLES,
    TANGENTS = EACH_GRADIENT + EXAMPLES,
    HESSIANS,
    BATCHES,
    NESTINGS,
    STAGES
};

/* A stage is one trace. Those that differ only in their inputs share a plan. */
static void run_stage(struct trial *trial, int stage)
{
    unsigned checks = trial->checks;
    if (stage < GRADIENTS_AT)
        call(trial, trial->f, trial->points[stage], &trial->values[stage]);
    else if (stage < LOOP)
        call(trial, trial->vjp, trial->points[stage - GRADIENTS_AT],
             trial->gradients[stage - GRADIENTS_AT]);
    else if (stage < EACH_GRADIENT && checks & MAPPED)
        run_loop(trial, stage - LOOP);
    else if (stage >= EACH_GRADIENT && stage < TANGENTS)
        call(trial, trial->vjp, trial->examples[stage - EACH_GRADIENT],
             trial->each[stage - EACH_GRADIENT]);
    else if (stage == TANGENTS && checks & FORWARD)
        run_forward(trial, trial->f, trial->inputs, trial->tangent);
    else if (stage == HESSIANS && checks & SECOND)
        run_second(trial);
    else if (stage == BATCHES && checks & MAPPED)
        run_mapped(trial);
    else if (stage == NESTINGS && checks & NESTED)
        run_nested(trial);
}

static void run_in_trace(int count, struct trial *trials, int stage)
{
    /* A function that joins a trace gives its results to that scope, so they are kept from it. */
    optrace_scope trace = optrace_enter_trace("trials");
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        struct trial before = *trial;
        run_stage(trial, stage);
        const optrace_value *old = before.values;
        for (optrace_value *now = trial->values; now < (optrace_value *)(trial + 1); now++, old++)
            if (now->tensor.id != old->tensor.id)
                optrace_keep(now->tensor);
    }
    optrace_exit(trace);
}

static struct numbers difference(optrace_value above, optrace_value below)
{
    struct numbers result = download(above.tensor), low = download(below.tensor);
    for (int64_t i = 0; i < result.count; i++)
        result.at[i] = (result.at[i] - low.at[i]) / (2 * step);
    return result;
}

static double dot(const struct numbers *a, optrace_value b)
{
    struct numbers other = download(b.tensor);
    double sum = a->count == other.count ? 0 : NAN;
    for (int64_t i = 0; i < a->count; i++)
        sum += a->at[i] * other.at[i];
    return sum;
}

static bool agrees(const char *what, optrace_value got, const struct numbers *wanted,
                   double tolerance)
{
    struct numbers numbers = download(got.tensor);
    bool is_close = are_close(&numbers, wanted, tolerance);
    if (!is_close)
        tap_note("that is in %s", what);
    return is_close;
}

/* cotangent . (J direction) = (cotangent J) . direction */
static bool gradients_fit(const struct trial *trial, const struct numbers *change, double tolerance)
{
    double wanted = dot(change, trial->points[AT][trial->inputs]), got = 0;
    for (int i = 0; i < trial->inputs; i++) {
        struct numbers gradient = download(trial->gradients[AT][i].tensor);
        got += dot(&gradient, trial->direction[i]);
    }
    bool fits = fabs(got - wanted) <= tolerance * fmax(1, fabs(wanted));
    if (!fits)
        tap_note("the gradients give a change of %.12g, not %.12g", got, wanted);
    return fits;
}

static bool stacks(const char *what, optrace_value got, const optrace_value *first, int stride)
{
    struct numbers wanted = {0};
    for (int k = 0; k < EXAMPLES; k++) {
        struct numbers one = download(first[(ptrdiff_t)k * stride].tensor);
        for (int64_t i = 0; i < one.count; i++)
            wanted.at[wanted.count++] = one.at[i];
    }
    return agrees(what, got, &wanted, exact);
}

static bool has_passed(const struct trial *trial)
{
    struct numbers change = difference(trial->values[ABOVE], trial->values[BELOW]);
    bool ok = gradients_fit(trial, &change, rough);
    if (trial->checks & FORWARD) {
        struct numbers tangent = download(trial->tangent[0].tensor);
        ok &= agrees("jvp", trial->tangent[0], &change, rough);
        ok &= gradients_fit(trial, &tangent, exact);
    }
    for (int i = 0; trial->checks & SECOND && i < trial->inputs; i++) {
        change = difference(trial->gradients[ABOVE][i], trial->gradients[BELOW][i]);
        ok &= agrees("vjp of vjp", trial->reverse_second[i], &change, rough);
        ok &= agrees("jvp of vjp", trial->forward_second[i], &change, rough);
    }
    for (int choice = 0; trial->checks & MAPPED && choice < choice_count(trial); choice++)
        ok &= stacks("vmap", trial->mapped[choice], trial->looped[choice], 1);
    for (int i = 0; trial->checks & NESTED && i < trial->inputs; i++) {
        const optrace_value *each = (const optrace_value *)trial->each + i;
        struct numbers plain = download(trial->gradients[AT][i].tensor);
        ok &= stacks("vmap of vjp", trial->nested[0][i], each, MAX_INPUTS + 1);
        ok &= stacks("vjp of vmap", trial->nested[1][i], each, MAX_INPUTS + 1);
        ok &= agrees("vjp of checkpoint", trial->nested[2][i], &plain, exact);
    }
    return ok;
}

void try_subjects(int count, const struct subject *subjects, const unsigned *checks, uint64_t seed)
{
    struct trial *trials = calloc((size_t)count, sizeof *trials);
    if (!trials)
        abort();
    optrace_scope arena = optrace_enter_arena();
    for (int i = 0; i < count; i++) {
        trials[i].subject = &subjects[i];
        trials[i].checks = checks[i];
        prepare(&trials[i], &seed);
    }
    for (int stage = 0; stage < STAGES; stage++)
        run_in_trace(count, trials, stage);
    for (int i = 0; i < count; i++) {
        expect(!optrace_error() && has_passed(&trials[i]), "%s on %s", subjects[i].name,
               subjects[i].shapes);
        while (trials[i].made_count)
            optrace_free_function(trials[i].made[--trials[i].made_count]);
    }
    optrace_exit(arena);
    free(trials);
}
