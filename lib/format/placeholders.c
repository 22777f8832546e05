/* Starts from large values with many divisors. Where a call is refused, it tries values made from
 * the numbers in that call, and takes the first that brings the program further. */
#include "format/placeholders.h"

#include "format/interpreter.h"

#include <inttypes.h>

enum { FIRST_VALUE = 5040, LARGEST_FIRST_VALUE = 1 << 24, MAX_CLUES = 12, SPARE_CALLS = 1 << 21 };

struct trial {
    uint32_t reached; /* inputs and statements that passed; NO_INDEX if all did */
    int clue_count;
    int64_t clues[MAX_CLUES];
};

struct search {
    struct program *program;
    bool refuses_empty_views; /* they would hide the accesses of all that is computed from them */
    int64_t calls_left;
    struct trial best;
};

static void add_clue(struct trial *trial, int64_t clue)
{
    if (clue < 0 && clue > -MAX_ELEMENTS)
        clue = -clue;
    for (int i = 0; i < trial->clue_count; i++)
        if (trial->clues[i] == clue)
            return;
    if (clue > 0 && clue <= MAX_ELEMENTS && trial->clue_count < MAX_CLUES)
        trial->clues[trial->clue_count++] = clue;
}

static void gather_clues(const struct interpreter *interpreter, const struct statement *statement,
                         struct trial *trial)
{
    const struct program *program = interpreter->program;
    add_clue(trial, 2);
    for (uint32_t i = statement->first_argument; i < statement->end_argument; i++) {
        const struct argument *argument = &program->arguments.items[i];
        const struct tensor *tensor = interpreter_tensor(interpreter, argument);
        if (argument->kind == ARGUMENT_WHOLE || symbol_in(program, argument))
            add_clue(trial, whole_in(program, argument));
        for (int axis = 0; tensor && axis < tensor->geometry.rank; axis++)
            add_clue(trial, tensor->geometry.shape[axis]);
        if (tensor)
            add_clue(trial, geometry_elements(&tensor->geometry));
    }
    add_clue(trial, 1);
}

static bool is_empty_by_symbol(const struct interpreter *interpreter,
                               const struct statement *statement)
{
    const struct program *program = interpreter->program;
    const struct tensor *result = interpreter_result(interpreter);
    if (!result || !tensor_is_empty(result) || ot_ops[statement->op].kind != KIND_VIEW)
        return false;
    for (uint32_t i = statement->first_argument; i < statement->end_argument; i++) {
        const struct symbol *symbol = symbol_in(program, &program->arguments.items[i]);
        if (symbol && !symbol->is_known)
            return true;
    }
    return false;
}

static void make_calls(struct search *search, struct interpreter *interpreter, struct trial *trial)
{
    const struct program *program = search->program;
    if (!ot_interpreter_make_inputs(interpreter)) {
        add_clue(trial, 60);
        add_clue(trial, 2);
        return;
    }
    for (uint32_t i = 0; i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        trial->reached = i + 1;
        bool passes = ot_interpreter_call(interpreter, i) &&
                      !(search->refuses_empty_views && is_empty_by_symbol(interpreter, statement));
        if (!passes)
            gather_clues(interpreter, statement, trial);
        ot_interpreter_release(interpreter, i);
        if (!passes)
            return;
    }
    trial->reached = NO_INDEX;
}

static struct trial try_values(struct search *search)
{
    struct program *program = search->program;
    struct trial trial = {0};
    struct interpreter interpreter;
    if (ot_interpreter_begin(&interpreter, program) && optrace_enter_fake().id)
        make_calls(search, &interpreter, &trial);
    ot_interpreter_end(&interpreter);
    search->calls_left -= 64 + program->statements.count / 32;
    search->calls_left -= trial.reached == NO_INDEX ? 0 : trial.reached;
    if (ot_call.status == OPTRACE_ERROR_MEMORY)
        search->calls_left = 0;
    else
        ot_clear_error();
    program->error_at = NO_INDEX;
    return trial;
}

/* Gives the symbols in a set one value, and keeps it if that brings the program further. */
static bool improves(struct search *search, uint64_t set, int64_t value)
{
    struct symbol *symbols = search->program->symbols.items;
    uint32_t count = search->program->symbols.count;
    int64_t before[MAX_PROGRAM_SYMBOLS];
    if (value < 1 || value > MAX_ELEMENTS || search->calls_left <= 0)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        before[i] = symbols[i].value;
        symbols[i].value = set >> i & 1 ? value : before[i];
    }
    struct trial trial = try_values(search);
    if (trial.reached > search->best.reached) {
        search->best = trial;
        return true;
    }
    for (uint32_t i = 0; i < count; i++)
        symbols[i].value = before[i];
    return false;
}

static bool improves_by_pair(struct search *search, uint64_t set, int64_t value, int64_t a,
                             int64_t b)
{
    int64_t product = 0, scaled = 0;
    return (a % b == 0 && improves(search, set, a / b)) || improves(search, set, a + b) ||
           improves(search, set, a - b) ||
           (!__builtin_mul_overflow(a, b, &product) && improves(search, set, product)) ||
           (!__builtin_mul_overflow(value, a, &scaled) && scaled % b == 0 &&
            improves(search, set, scaled / b));
}

static bool improves_set(struct search *search, uint64_t set, bool by_pairs)
{
    struct trial stuck = search->best;
    int64_t value = search->program->symbols.items[__builtin_ctzll(set)].value;
    for (int i = 0; i < stuck.clue_count; i++) {
        if (!by_pairs && stuck.clues[i] > 2 && improves(search, set, stuck.clues[i]))
            return true;
        for (int j = 0; by_pairs && j < stuck.clue_count; j++)
            if (stuck.clues[i] > 2 &&
                improves_by_pair(search, set, value, stuck.clues[i], stuck.clues[j]))
                return true;
    }
    return by_pairs && (improves(search, set, 2) || improves(search, set, 1));
}

/* Symbols that have come to be equal may have to change together, and so may all. */
static bool take_a_step(struct search *search, bool by_pairs)
{
    const struct symbol *symbols = search->program->symbols.items;
    uint32_t count = search->program->symbols.count;
    uint64_t unknown = 0;
    for (uint32_t i = 0; i < count; i++)
        unknown |= (uint64_t)!symbols[i].is_known << i;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t one = UINT64_C(1) << i, equals = 0;
        for (uint32_t j = 0; j < count; j++)
            equals |= (uint64_t)(symbols[j].value == symbols[i].value) << j;
        equals &= unknown;
        if ((one & unknown) && (improves_set(search, one, by_pairs) ||
                                (equals != one && improves_set(search, equals, by_pairs))))
            return true;
    }
    return (unknown & (unknown - 1)) && improves_set(search, unknown, by_pairs);
}

/* It passes the bounds of the program's views, so that none is clipped. */
static int64_t first_value(const struct program *program)
{
    int64_t largest = 0;
    for (uint32_t i = 0; i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        const struct argument *arguments = arguments_of(program, statement);
        const struct op_info *info = &ot_ops[statement->op];
        for (int k = 0; info->kind == KIND_VIEW && k < info->parameter_count; k++)
            if (arguments[k].kind == ARGUMENT_WHOLE && arguments[k].whole > largest &&
                arguments[k].whole < LARGEST_FIRST_VALUE)
                largest = arguments[k].whole;
    }
    return (2 * largest / FIRST_VALUE + 1) * FIRST_VALUE;
}

static bool climb(struct program *program, bool refuses_empty_views)
{
    struct search search = {.program = program,
                            .refuses_empty_views = refuses_empty_views,
                            .calls_left = SPARE_CALLS + 4 * (int64_t)program->statements.count};
    int64_t first = first_value(program);
    for (uint32_t i = 0; i < program->symbols.count; i++)
        if (!program->symbols.items[i].is_known)
            program->symbols.items[i].value = first + (int64_t)i * FIRST_VALUE;
    search.best = try_values(&search);
    while (search.best.reached != NO_INDEX)
        if (!take_a_step(&search, false) && !take_a_step(&search, true))
            return false;
    return true;
}

bool ot_choose_placeholders(struct program *program)
{
    if (ot_program_has_unknown_symbols(program) && !climb(program, true) && !ot_failed())
        climb(program, false);
    return !ot_failed();
}

void ot_describe_placeholders(const struct program *program, struct text *out)
{
    const char *separator = "";
    for (uint32_t i = 0; i < program->symbols.count; i++) {
        const struct symbol *symbol = &program->symbols.items[i];
        if (symbol->is_known)
            continue;
        ot_text_printf(out, "%s%s = %" PRId64, separator, name_text(program, symbol->name),
                       symbol->value);
        separator = ", ";
    }
}
