/* Races are found by exact bytes, under each policy, and their reports say what happened. */
#include "conformance/support.h"
#include "order/history.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 8 };

/* The handler's argument ends with its call, so the tests keep a copy. */
static struct {
    int count;
    optrace_race race;
    optrace_race_access sides[2];
    char texts[2][512], tensor[64], message[2048], hint[512], indices[256];
} reported;

static void keep_report(const optrace_race *race, void *user)
{
    *(int *)user += 1;
    reported.race = *race;
    const optrace_race_access *sides[2] = {race->earlier, race->later};
    for (int i = 0; i < 2; i++) {
        reported.sides[i] = *sides[i];
        snprintf(reported.texts[i], sizeof reported.texts[i], "%s on %s at %s:%d", sides[i]->op,
                 sides[i]->stream, sides[i]->file, sides[i]->line);
    }
    snprintf(reported.tensor, sizeof reported.tensor, "%s", race->tensor ? race->tensor : "(none)");
    snprintf(reported.message, sizeof reported.message, "%s", race->message);
    snprintf(reported.hint, sizeof reported.hint, "%s", race->hint);
    snprintf(reported.indices, sizeof reported.indices, "%s", race->indices);
}

/* A view of a SIDE x SIDE matrix, cut after the transpose. */
struct cut {
    int top, bottom, left, right, column_step;
    bool transposed;
};

static const struct cut cuts[] = {
    {0, 4, 0, 8, 1, false}, {4, 8, 0, 8, 1, false}, {0, 8, 0, 8, 2, false}, {0, 8, 1, 8, 2, false},
    {0, 4, 4, 8, 1, false}, {4, 8, 0, 4, 1, false}, {3, 7, 3, 7, 1, false}, {0, 4, 4, 8, 1, true},
    {0, 8, 0, 4, 1, true},  {3, 3, 0, 8, 1, false}};

static optrace_tensor view_of(optrace_tensor whole, const struct cut *cut)
{
    optrace_tensor t = optrace_reshape(whole, SHAPE(SIDE, SIDE));
    t = optrace_slice(optrace_transpose(t, 0, cut->transposed), 0, cut->top, cut->bottom, 1);
    return optrace_slice(t, 1, cut->left, cut->right, cut->column_step);
}

/* One bit for each element. */
static uint64_t elements_of(const struct cut *cut)
{
    uint64_t bits = 0;
    for (int row = cut->top; row < cut->bottom; row++)
        for (int column = cut->left; column < cut->right; column += cut->column_step)
            bits |= UINT64_C(1) << (cut->transposed ? column * SIDE + row : row * SIDE + column);
    return bits;
}

struct program {
    optrace_stream streams[2];
    optrace_tensor whole, views[2];
    optrace_tensor sinks[2]; /* a side that has one reads its view into it; else it writes */
};

static int lines[2][2]; /* by side, then by whether it writes */

static void touch_first(const struct program *p)
{
    lines[0][0] = __LINE__ + 1;
    if (p->sinks[0].id && optrace_copy(p->sinks[0], p->views[0]))
        return;
    lines[0][1] = __LINE__ + 1;
    if (!p->sinks[0].id && optrace_fill(p->views[0], 1))
        lines[0][1] = 0;
}

static void touch_second(const struct program *p)
{
    lines[1][0] = __LINE__ + 1;
    if (p->sinks[1].id && optrace_copy(p->sinks[1], p->views[1]))
        return;
    lines[1][1] = __LINE__ + 1;
    if (!p->sinks[1].id && optrace_fill(p->views[1], 2))
        lines[1][1] = 0;
}

static void run_phase(int phase, const void *program)
{
    const struct program *p = program;
    optrace_scope scope = optrace_enter_stream(p->streams[phase > 0]);
    if (phase == 0)
        touch_first(p);
    else if (phase == 2)
        touch_second(p);
    else /* Making a view or an empty tensor is no access. */
        optrace_empty(OPTRACE_F32, SHAPE(optrace_numel(optrace_flatten(p->whole))));
    optrace_exit(scope);
}

static struct program new_program(bool first_writes, bool second_writes)
{
    struct program p = {.streams = {optrace_new_stream(), optrace_new_stream()},
                        .whole = vector(0)};
    p.views[0] = p.views[1] = p.whole;
    p.sinks[0] = first_writes ? (optrace_tensor){0} : vector(-1);
    p.sinks[1] = second_writes ? (optrace_tensor){0} : vector(-1);
    optrace_device_synchronize();
    reported.count = 0;
    return p;
}

static bool names_elements(uint64_t shared)
{
    int64_t width = sizeof(float);
    return reported.race.shared_bytes == width * __builtin_popcountll(shared) &&
           reported.race.first_byte == width * __builtin_ctzll(shared) &&
           reported.race.last_byte == width * (LENGTH - __builtin_clzll(shared)) - 1;
}

static bool is_exact(const struct cut *first, const struct cut *second, int form)
{
    optrace_scope arena = optrace_enter_arena();
    struct program p = new_program(true, true);
    p.views[0] = view_of(p.whole, first);
    p.views[1] = view_of(p.whole, second);
    run_in_form(form, run_phase, &p);
    optrace_device_synchronize();
    uint64_t ones = elements_of(first), twos = elements_of(second), shared = ones & twos;
    bool exact = shared ? reported.count == 1 && names_elements(shared) : reported.count == 0;
    float got[LENGTH] = {0};
    optrace_read(p.whole, got, sizeof got);
    for (int i = 0; i < LENGTH; i++)
        exact &= got[i] == (twos >> i & 1 ? 2 : (float)(ones >> i & 1));
    optrace_exit(arena);
    return exact;
}

static void test_exact_views(void)
{
    for (int form = 0; form < FORMS; form++) {
        bool exact = true;
        for (int pair = 0; exact && pair < LIST_LENGTH(cuts) * LIST_LENGTH(cuts); pair++) {
            int first = pair / LIST_LENGTH(cuts), second = pair % LIST_LENGTH(cuts);
            exact = is_exact(&cuts[first], &cuts[second], form);
            if (!exact)
                tap_note("views %d and %d: %d reports", first, second, reported.count);
        }
        expect(exact, "form %s: halves, tiles, strides and transposes race by their exact bytes",
               form_name(form));
    }
}

static bool names_side(int side, bool writes)
{
    char start[64];
    snprintf(start, sizeof start, "%s on %s at ", writes ? "fill" : "copy", side ? "b" : "a");
    return strstr(reported.texts[side], start) && reported.sides[side].writes == writes &&
           names_place(reported.texts[side], __FILE__, lines[side][writes]) &&
           strstr(reported.message, start) &&
           names_place(reported.message, __FILE__, lines[side][writes]);
}

static bool is_reported_in_full(bool first_writes, bool second_writes, int form)
{
    struct program p = new_program(first_writes, second_writes);
    optrace_set_name(optrace_narrow(p.whole, 0, 1, 1), "weights");
    optrace_set_stream_name(p.streams[0], "a");
    optrace_set_stream_name(p.streams[1], "b");
    run_in_form(form, run_phase, &p);
    if (!first_writes && !second_writes)
        return reported.count == 0;
    return reported.count == 1 && names_side(0, first_writes) && names_side(1, second_writes) &&
           strcmp(reported.tensor, "weights") == 0 && strstr(reported.message, "'weights'") &&
           strstr(reported.hint, "optrace_wait_stream(b, a)") &&
           names_place(reported.hint, __FILE__, lines[1][second_writes]);
}

static void test_reports(void)
{
    static const char *const names[] = {"two reads do not race", "a read after a write is reported",
                                        "so is a write after a read", "and a write after a write"};
    for (int kind = 0; kind < 4; kind++) {
        bool full = true;
        for (int run = 0; full && run < 2 * FORMS; run++) {
            optrace_scope arena = optrace_enter_arena();
            full = is_reported_in_full(kind & 1, kind & 2, run % FORMS);
            optrace_exit(arena);
        }
        if (!expect(full, "%s", names[kind]))
            tap_note("%s; %s", reported.message, reported.hint);
    }
}

static bool follows_policy(optrace_race_policy policy, int form)
{
    struct program p = new_program(true, true);
    struct counts before = counts_now();
    optrace_scope scope = optrace_enter_race_policy(policy);
    run_in_form(form, run_phase, &p);
    optrace_exit(scope);
    bool refused = policy == OPTRACE_RACES_ERROR && took_error("race");
    optrace_device_synchronize();
    int wanted = policy != OPTRACE_RACES_OFF;
    if (counts_since(before).races != wanted || reported.count != wanted)
        return false;
    if (wanted && (reported.race.policy != policy || strcmp(reported.tensor, "(none)") != 0))
        return false;
    /* A refused trace runs nothing, not even the earlier of its two writes. */
    if (policy == OPTRACE_RACES_ERROR)
        return refused && holds(p.whole, strcmp(form_name(form), "AAA") == 0 ? 0 : 1);
    return policy != OPTRACE_RACES_REPAIR || holds(p.whole, 2);
}

static void test_policies(void)
{
    static const char *const names[] = {
        [OPTRACE_RACES_REPAIR] = "repair reports each race, repeats too, and adds its wait",
        [OPTRACE_RACES_ERROR] = "error refuses the later call",
        [OPTRACE_RACES_WARN] = "warn reports and goes on",
        [OPTRACE_RACES_OFF] = "off reports nothing"};
    for (int policy = 0; policy < LIST_LENGTH(names); policy++) {
        bool follows = true;
        for (int run = 0; follows && run < 2 * FORMS; run++) {
            optrace_scope arena = optrace_enter_arena();
            follows = follows_policy((optrace_race_policy)policy, run % FORMS);
            optrace_exit(arena);
        }
        expect(follows, "%s", names[policy]);
    }
}

static void test_the_later_call_decides(void)
{
    struct program p = new_program(true, true);
    optrace_scope off = optrace_enter_race_policy(OPTRACE_RACES_OFF);
    put_on(p.streams[0], p.whole, 1);
    optrace_scope error = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    float host[LENGTH] = {7};
    optrace_read(p.whole, host, sizeof host);
    optrace_exit(error);
    expect_error("race", "read on main", "an access made under off still counts; a read can race");
    optrace_exit(off);
    expect(host[0] == 7 && holds(p.whole, 1) && reported.count == 2,
           "a refused read copies nothing and orders nothing; the exits bring repair back");
}

/* The trace reads the input on one stream, and the next step refills it on another. */
static int64_t races_of_pipeline(bool waits_for_reader)
{
    enum { STEPS = 5 };
    struct program p = new_program(true, false);
    for (int step = 0; step < STEPS; step++) {
        if (waits_for_reader)
            optrace_wait_stream(p.streams[0], p.streams[1]);
        put_on(p.streams[0], p.whole, (float)step);
        optrace_scope trace = optrace_enter_trace("consume");
        optrace_wait_stream(p.streams[1], p.streams[0]);
        run_phase(2, &p);
        optrace_exit(trace);
    }
    return holds_on(p.streams[1], p.sinks[1], STEPS - 1) ? reported.count : -1;
}

static void test_accesses_that_vanish(void)
{
    struct program p = new_program(true, true);
    optrace_scope trace = optrace_enter_trace("dead read");
    optrace_neg(p.whole);
    optrace_exit(trace);
    put_on(p.streams[0], p.whole, 1);
    expect(reported.count == 1, "a read that the optimiser drops races as it would eagerly");

    reported.count = 0;
    trace = optrace_enter_trace("racy temporary");
    optrace_tensor temporary = vector(1);
    put_on(p.streams[1], temporary, 2);
    optrace_exit(trace);
    expect(reported.count == 1, "so does a temporary that never leaves its trace");
}

static void expect_indices(optrace_tensor view, const char *wanted)
{
    optrace_scope on_side = optrace_enter_stream(optrace_new_stream());
    optrace_fill(view, 1);
    optrace_exit(on_side);
    optrace_fill(view, 2);
    optrace_device_synchronize();
    if (!expect(strcmp(reported.indices, wanted) == 0 && strstr(reported.message, wanted),
                "a report names '%s'", wanted))
        tap_note("%s", reported.message);
}

static void test_indices(void)
{
    optrace_tensor matrix = optrace_empty(OPTRACE_F32, SHAPE(6, 10));
    optrace_tensor flat = optrace_reshape(matrix, SHAPE(60));
    optrace_tensor cube = optrace_empty(OPTRACE_F32, SHAPE(3, 4, 5));
    expect_indices(optrace_narrow(matrix, 0, 2, 3), "rows 2 to 4");
    expect_indices(optrace_narrow(flat, 0, 51, 8), "row 5, columns 1 to 8");
    expect_indices(optrace_select(matrix, 1, 9), "rows 0 to 5, column 9");
    expect_indices(optrace_narrow(flat, 0, 8, 4), "4 elements from [0, 8] to [1, 1]");
    expect_indices(optrace_narrow(optrace_select(cube, 0, 2), 0, 1, 2), "[2, 1:3, 0:5]");
    expect_indices(optrace_narrow(vector(0), 0, 7, 2), "elements 7 to 8");
}

/* Each cell is read in a tick and an epoch of its own, so the history has to merge the old reads.
 */
static void test_merged_accesses(void)
{
    enum { READS = 2 * HISTORY_EXACT_ENTRIES + 1 };
    optrace_tensor cells = optrace_zeros(OPTRACE_F32, SHAPE(READS)), sink = vector(0);
    optrace_tensor first = optrace_narrow(sink, 0, 0, 1);
    optrace_event done = optrace_new_event();
    optrace_device_synchronize();
    for (int i = 0; i < READS; i++) {
        optrace_tensor cell = optrace_narrow(cells, 0, i, 1);
        optrace_copy(first, cell);
        optrace_record_event(done, CURRENT);
        optrace_free(cell);
    }
    optrace_scope catching = optrace_enter_catch_warnings();
    put_on(optrace_new_stream(), optrace_narrow(cells, 0, 5, 1), 1);
    expect(optrace_warning_count() == 1 && strstr(optrace_warning(0), "possible race"),
           "a conflict with merged accesses gets a warning");
    optrace_exit(catching);
    optrace_device_synchronize();
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(keep_report, &reported.count);
    optrace_scope arena = optrace_enter_arena();
    test_exact_views();
    test_reports();
    test_indices();
    test_policies();
    test_the_later_call_decides();
    expect(races_of_pipeline(false) == 4,
           "refilling an input races with each replay that reads it");
    expect(races_of_pipeline(true) == 0, "the hinted wait fixes that");
    test_accesses_that_vanish();
    if (getenv("OPTRACE_TEST_ALL"))
        test_merged_accesses();
    optrace_exit(arena);
    return tap_done();
}
