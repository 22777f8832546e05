/* Branches, jumps and loops.
 *
 * A branch on data runs both ways, and its accesses are only possible. A loop runs one iteration,
 * guesses that each variable goes on changing by as much, and proves the guess on a body whose
 * iteration is one more variable of the box. */
#include "footprint/run.h"

#include <string.h>

enum { CELLS_IN_A_STEP = 32, MAX_UNROLLING = 16, MAX_MATCHED_PAIRS = 1 << 12 };

#define NO_JUMP UINT32_MAX
#define MAX_ITERATIONS (INT64_C(1) << 31)

static content_ref *state_at(struct run *run, uint32_t state)
{
    return run->saved.items + state;
}

/* The caller gives the room back by setting the stack's count to the result. */
static uint32_t push_state(struct run *run)
{
    uint32_t state = run->saved.count;
    if (ARRAY_RESERVE(run->saved, run->model->cell_count + 1))
        run->saved.count += run->model->cell_count;
    else
        run->has_failed = true;
    return state;
}

static void copy_state(struct run *run, content_ref *to, const content_ref *from)
{
    if (!run->has_failed)
        memcpy(to, from, run->model->cell_count * sizeof *to);
    run->steps -= run->model->cell_count / CELLS_IN_A_STEP;
}

static bool are_same(const struct run *run, content_ref a, content_ref b)
{
    const struct content *left = &run->contents.items[a], *right = &run->contents.items[b];
    return a == b || (left->bytes == right->bytes && ot_values_equal(&left->value, &right->value));
}

static void join_state(struct run *run, content_ref *to, const content_ref *from)
{
    for (uint32_t c = 0; c < run->model->cell_count && !run->has_failed; c++) {
        if (are_same(run, to[c], from[c]))
            continue;
        struct content a = run->contents.items[to[c]], b = run->contents.items[from[c]];
        struct value joined = ot_value_join(&run->box, &a.value, &b.value);
        to[c] = a.bytes == b.bytes ? ot_run_content(run, &joined, a.bytes) : 0;
    }
    run->steps -= run->model->cell_count / CELLS_IN_A_STEP;
}

/* Another path reaches this point, with the saved state. */
static void arrive(struct run *run, uint32_t state)
{
    (run->is_live ? join_state : copy_state)(run, run->cells, state_at(run, state));
    run->is_live = true;
}

void ot_run_statement(struct run *run, node_ref ref)
{
    struct value lanes[MAX_LANES];
    if (run->model->nodes.items[ref].is_needed)
        ot_run_evaluate(run, ref, lanes);
}

/* Gives whether it jumped to the end of a block that is still open. */
static bool run_watching_jumps(struct run *run, node_ref ref, uint32_t open_blocks)
{
    uint32_t before = run->outermost_jump;
    run->outermost_jump = NO_JUMP;
    ot_run_statement(run, ref);
    bool has_left = run->outermost_jump < open_blocks;
    if (!has_left || before < run->outermost_jump)
        run->outermost_jump = before;
    return has_left;
}

static void run_block(struct run *run, node_ref ref)
{
    bool was_certain = run->is_certain;
    struct open_block block = {.node = ref, .state = push_state(run)};
    if (!ARRAY_PUSH(run->blocks, block)) {
        run->has_failed = true;
        return;
    }
    bool has_left = run_watching_jumps(run, run->model->nodes.items[ref].a, run->blocks.count - 1);
    if (run->blocks.items[--run->blocks.count].was_jumped_to)
        arrive(run, block.state);
    run->saved.count = block.state;
    run->is_certain = was_certain && !has_left;
}

static void run_jump(struct run *run, node_ref target)
{
    uint32_t index = run->blocks.count - 1;
    while (run->blocks.items[index].node != target)
        index--;
    if (index < run->summarised.first_block) {
        ot_box_ask_split(&run->box, (struct split){run->summarised.variable, 1, false});
        return;
    }
    struct open_block *block = &run->blocks.items[index];
    (block->was_jumped_to ? join_state : copy_state)(run, state_at(run, block->state), run->cells);
    block->was_jumped_to = true;
    run->outermost_jump = index < run->outermost_jump ? index : run->outermost_jump;
    run->is_live = false;
}

/* An access stays certain only if each work-item makes it in both branches. */
static void keep_common_touches(struct run *run, uint32_t first, uint32_t middle)
{
    struct touch *touches = run->footprint->touches.items;
    uint32_t end = run->footprint->touches.count;
    bool are_few = (uint64_t)(middle - first) * (end - middle) <= MAX_MATCHED_PAIRS;
    for (uint32_t i = first; i < end; i++) {
        bool is_common = false;
        for (uint32_t j = middle; are_few && i < middle && j < end; j++)
            is_common |= touches[j].is_certain && touches[j].key == touches[i].key &&
                         touches[j].writes == touches[i].writes;
        touches[i].is_certain &= is_common;
    }
}

static void run_both_branches(struct run *run, const struct model_node *node)
{
    bool was_certain = run->is_certain;
    uint32_t before = push_state(run), after = push_state(run);
    uint32_t first_touch = run->footprint->touches.count;
    run->doubts++;
    copy_state(run, state_at(run, before), run->cells);
    bool has_left = run_watching_jumps(run, node->b, run->blocks.count);
    bool goes_on = run->is_live;
    uint32_t middle_touch = run->footprint->touches.count;
    copy_state(run, state_at(run, after), run->cells);
    copy_state(run, run->cells, state_at(run, before));
    run->is_live = true;
    run->is_certain = was_certain;
    has_left |= run_watching_jumps(run, node->c, run->blocks.count);
    if (goes_on)
        arrive(run, after);
    keep_common_touches(run, first_touch, middle_touch);
    run->saved.count = before;
    run->is_certain = was_certain && !has_left;
}

static void run_if(struct run *run, const struct model_node *node)
{
    struct value condition[MAX_LANES];
    ot_run_evaluate(run, node->a, condition);
    if (!run->model->nodes.items[node->a].is_used || !run_goes_on(run))
        return;
    if (ot_value_is_constant(condition))
        ot_run_statement(run, condition->constant ? node->b : node->c);
    else
        run_both_branches(run, node);
}

/* Gives whether some work-item may have left the loop. */
static bool iterate(struct run *run, const struct model_node *loop)
{
    if (run->steps < 0)
        run->box.splittable &= run->taken_variables;
    bool has_left = run_watching_jumps(run, loop->a, run->blocks.count);
    if (loop->b < loop->c) {
        const struct variable *first = &run->model->variables.items[loop->b];
        const struct variable *last = &run->model->variables.items[loop->c - 1];
        memset(&run->cells[first->first_cell], 0,
               (last->first_cell + last->cell_count - first->first_cell) * sizeof *run->cells);
    }
    return has_left;
}

/* An address that keeps changing is anywhere in its object. Anything else is unknown. */
static content_ref widened(struct run *run, content_ref before, content_ref after)
{
    struct content old = run->contents.items[before], now = run->contents.items[after];
    if (old.value.kind < VALUE_ARGUMENT || old.value.kind != now.value.kind ||
        old.value.object != now.value.object)
        return 0;
    if (old.value.slack >= INT64_MAX)
        return before;
    struct value anywhere = ot_value_offset(&run->box, &old.value, &(struct value){0}, 1);
    return ot_run_content(run, &anywhere, old.bytes);
}

/* Runs any number of iterations more. */
static void run_to_fixed_point(struct run *run, const struct model_node *loop, uint32_t head)
{
    run->doubts++;
    for (bool has_changed = true; has_changed && run_goes_on(run);) {
        has_changed = run->is_certain = false;
        copy_state(run, state_at(run, head), run->cells);
        iterate(run, loop);
        for (uint32_t c = 0; c < run->model->cell_count && run_goes_on(run); c++) {
            content_ref before = state_at(run, head)[c];
            if (!are_same(run, before, run->cells[c])) {
                run->cells[c] = widened(run, before, run->cells[c]);
                has_changed |= run->cells[c] != before;
            }
        }
    }
    run->is_live = false;
}

struct summary {
    const struct model_node *loop;
    int variable;
    int64_t unrolling;            /* iterations for each step of the variable */
    uint32_t previous, start;     /* the states before and after the iteration that was run */
    uint32_t guess;               /* the state before each step */
    uint32_t doubts_of_iteration; /* more than these means that the guess has lost something */
};

static content_ref guess_cell(struct run *run, const struct summary *summary, uint32_t cell)
{
    content_ref previous = state_at(run, summary->previous)[cell];
    content_ref start = state_at(run, summary->start)[cell];
    if (are_same(run, previous, start))
        return start;
    struct content now = run->contents.items[start];
    struct value old = run->contents.items[previous].value;
    wide step = (now.value.constant - old.constant) * summary->unrolling;
    old.constant = now.value.constant;
    if (!value_is_exact(&old) || old.kind == VALUE_REAL || !ot_values_equal(&old, &now.value) ||
        step > INT64_MAX / 2 || step < INT64_MIN / 2)
        return widened(run, previous, start);
    now.value.steps[summary->variable] = (int64_t)step;
    return ot_run_content(run, &now.value, now.bytes);
}

static void guess(struct run *run, const struct summary *summary)
{
    for (uint32_t c = 0; c < run->model->cell_count; c++)
        state_at(run, summary->guess)[c] = guess_cell(run, summary, c);
    run->steps -= run->model->cell_count / CELLS_IN_A_STEP;
}

/* Gives up on each cell that the body did not take to its next guess. */
static bool confirm_guess(struct run *run, const struct summary *summary)
{
    bool holds = true;
    for (uint32_t c = 0; c < run->model->cell_count; c++) {
        content_ref guessed = state_at(run, summary->guess)[c];
        struct content next = run->contents.items[guessed];
        const struct content *result = &run->contents.items[run->cells[c]];
        next.value.constant += next.value.steps[summary->variable];
        if (!guessed ||
            (next.bytes == result->bytes && ot_values_equal(&next.value, &result->value)))
            continue;
        state_at(run, summary->guess)[c] = widened(run, guessed, run->cells[c]);
        holds &= state_at(run, summary->guess)[c] == guessed;
    }
    return holds;
}

/* Sets the variable to its last value. False if that leaves less known than running on would. */
static bool take_last_state(struct run *run, const struct summary *summary)
{
    for (uint32_t c = 0; c < run->model->cell_count; c++) {
        struct content last = run->contents.items[run->cells[c]];
        if (!value_is_exact(&last.value) &&
            value_is_exact(&run->contents.items[state_at(run, summary->start)[c]].value))
            return false;
        int64_t *step = &last.value.steps[summary->variable];
        if (*step) {
            last.value.constant += (wide)*step * (run->box.counts[summary->variable] - 1);
            *step = 0;
            run->cells[c] = ot_run_content(run, &last.value, last.bytes);
        }
    }
    return true;
}

/* A split of the loop's own variable keeps the first iterations, or unrolls the loop. */
static void take_split(struct run *run, struct summary *summary)
{
    struct split split = run->box.split;
    run->box.has_split = false;
    int64_t *count = &run->box.counts[summary->variable];
    if (split.is_periodic && split.at <= MAX_UNROLLING / summary->unrolling) {
        summary->unrolling *= split.at;
        *count /= split.at;
        guess(run, summary);
    } else {
        *count = split.at;
    }
}

static bool prove(struct run *run, struct summary *summary)
{
    const struct run before = *run;
    uint32_t touch_count = run->footprint->touches.count;
    guess(run, summary);
    while (run->box.counts[summary->variable] > 1 && run->steps > run->last_step) {
        copy_state(run, run->cells, state_at(run, summary->guess));
        for (int64_t i = 0; i < summary->unrolling; i++)
            iterate(run, summary->loop);
        if (run->has_failed || (run->box.has_split && run->box.split.variable != summary->variable))
            return true;
        bool is_hopeless = !run->box.has_split &&
                           (!run->is_live || run->doubts - before.doubts >
                                                 summary->doubts_of_iteration * summary->unrolling);
        if (run->box.has_split)
            take_split(run, summary);
        else if (!is_hopeless && confirm_guess(run, summary)) {
            if (take_last_state(run, summary))
                return true;
            is_hopeless = true;
        }
        run->footprint->touches.count = touch_count;
        run->doubts = before.doubts;
        run->is_live = true;
        run->is_certain = before.is_certain;
        if (is_hopeless)
            break;
    }
    copy_state(run, run->cells, state_at(run, summary->start));
    return false;
}

/* Runs as many iterations at once as go the same way. False if that is none. */
static bool skip_ahead(struct run *run, struct summary summary)
{
    while (summary.variable < BOX_VARIABLES &&
           (run->box.counts[summary.variable] > 1 || run->taken_variables >> summary.variable & 1))
        summary.variable++;
    if (summary.variable == BOX_VARIABLES)
        return false;
    summary.start = push_state(run);
    summary.guess = push_state(run);
    copy_state(run, state_at(run, summary.start), run->cells);
    uint32_t bit = 1U << summary.variable;
    __typeof__(run->summarised) outer = run->summarised;
    run->summarised.first_block = run->blocks.count;
    run->summarised.variable = summary.variable;
    run->taken_variables |= bit;
    run->box.splittable |= bit;
    run->box.counts[summary.variable] = MAX_ITERATIONS;
    bool has_skipped = run->has_failed || prove(run, &summary);
    run->box.counts[summary.variable] = 1;
    run->taken_variables &= ~bit;
    run->summarised = outer;
    run->saved.count = summary.start;
    return has_skipped;
}

static void run_loop(struct run *run, const struct model_node *loop)
{
    struct summary summary = {.loop = loop, .unrolling = 1, .previous = push_state(run)};
    for (int64_t wait = 0, failures = 0; run_goes_on(run); wait--) {
        uint32_t doubts = run->doubts;
        copy_state(run, state_at(run, summary.previous), run->cells);
        if (iterate(run, loop) || --run->steps < run->last_step)
            break;
        summary.doubts_of_iteration = run->doubts - doubts;
        if (wait <= 0 && run_goes_on(run)) {
            failures = skip_ahead(run, summary) ? 0 : failures + 1;
            wait = INT64_C(1) << failures >> 1;
        }
    }
    if (run_goes_on(run))
        run_to_fixed_point(run, loop, summary.previous);
    run->saved.count = summary.previous;
}

void ot_run_control(struct run *run, node_ref ref)
{
    const struct model_node *node = &run->model->nodes.items[ref];
    switch (node->operation) {
    case DO_COPY:
        ot_run_copy(run, node);
        break;
    case DO_TOUCH:
        ot_run_touch(run, node);
        break;
    case DO_PIXEL:
        ot_run_pixel(run, node);
        break;
    case DO_IF:
        run_if(run, node);
        break;
    case DO_BLOCK:
        run_block(run, ref);
        break;
    case DO_JUMP:
        run_jump(run, (node_ref)node->number);
        break;
    default:
        run_loop(run, node);
    }
}
