/* optrace_load_function: a function whose body interprets a .optrace file. */
#include "format/interpreter.h"

#include "api/call.h"
#include "function/closure.h"

#include <stdio.h>
#include <string.h>

struct loaded {
    struct closure closure;
    char *path;
    struct program program;
    ARRAY(uint32_t) inputs;  /* statements: those that the weights do not fill */
    ARRAY(uint32_t) outputs; /* names */
    optrace_tensor *weights; /* by name */
    bool makes_streams;
};

static void release_loaded(struct closure *closure)
{
    struct loaded *loaded = (struct loaded *)closure;
    for (uint32_t name = 0; loaded->weights && name < loaded->program.names.count; name++) {
        const struct handle_slot *slot = handle_find(loaded->weights[name].id, HANDLE_TENSOR);
        ot_tensor_free(slot ? slot->object : NULL);
    }
    ot_free(loaded->weights);
    ARRAY_RELEASE(loaded->inputs);
    ARRAY_RELEASE(loaded->outputs);
    ot_program_release(&loaded->program);
    ot_free(loaded->path);
    ot_free(loaded);
}

static struct symbol *size_symbol(struct program *program, const struct statement *input,
                                  uint32_t axis, const struct argument **size)
{
    *size = &program->arguments.items[arguments_of(program, input)[1].list.first + axis];
    const struct symbol *symbol = symbol_in(program, *size);
    return symbol ? &program->symbols.items[symbol - program->symbols.items] : NULL;
}

/* Gives the input's symbols their values. */
static bool match(struct program *program, const struct statement *input,
                  const struct tensor *given)
{
    const struct argument *dtype = arguments_of(program, input), *size;
    const struct geometry *geometry = &given->geometry;
    bool fits = dtype[1].list.count == (uint32_t)geometry->rank;
    for (int axis = 0; fits && axis < geometry->rank; axis++) {
        struct symbol *symbol = size_symbol(program, input, (uint32_t)axis, &size);
        if (symbol && !symbol->is_known)
            *symbol = (struct symbol){symbol->name, true, geometry->shape[axis]};
        fits = whole_in(program, size) == geometry->shape[axis];
    }
    if (fits && dtype->whole == given->dtype)
        return true;
    struct text declared = {0};
    ot_statement_write(program, input, &declared);
    const char *line = ot_text_string(&declared);
    ot_fail_with_hint(fits ? FAIL_DTYPE : FAIL_SHAPE, "a symbol has one value in all the inputs",
                      "%s%s does not fit '%.*s' at %s:%u", ot_dtype_name(given->dtype),
                      SHAPE_OF(*geometry), (int)strcspn(line, "\n"), line, program->source.path,
                      input->line);
    ot_text_release(&declared);
    return false;
}

static bool match_inputs(const struct loaded *loaded, struct program *program,
                         const optrace_value *in)
{
    for (uint32_t i = 0; i < loaded->inputs.count; i++) {
        const struct tensor *given = ot_handle_get(in[i].tensor.id, HANDLE_TENSOR, "in");
        if (!given || !match(program, &program->statements.items[loaded->inputs.items[i]], given))
            return false;
    }
    /* A function that skips its body guards only the sizes that the body has asked for. */
    for (uint32_t i = 0; i < loaded->inputs.count; i++)
        for (int axis = optrace_rank(in[i].tensor); axis-- > 0;)
            optrace_size(in[i].tensor, axis);
    return true;
}

static void interpret(const struct loaded *loaded, struct interpreter *interpreter,
                      const optrace_value *in, optrace_value *out)
{
    const struct program *program = interpreter->program;
    for (uint32_t name = 0; name < program->names.count; name++)
        if (loaded->weights[name].id)
            interpreter->handles[name] = optrace_alias(loaded->weights[name]).id;
    for (uint32_t i = 0; i < loaded->inputs.count; i++)
        interpreter->handles[program->statements.items[loaded->inputs.items[i]].result] =
            optrace_alias(in[i].tensor).id;
    /* In a file the inputs are ready on every stream, and the outputs are read after them all. */
    if (loaded->makes_streams)
        optrace_enter_parallel();
    else
        optrace_enter_null();
    for (uint32_t i = 0; i < program->statements.count && ot_interpreter_call(interpreter, i); i++)
        ot_interpreter_release(interpreter, i);
    ot_interpreter_unwind(interpreter, interpreter->outer_scopes);
    for (uint32_t i = 0; i < loaded->outputs.count; i++)
        out[i].tensor =
            optrace_alias((optrace_tensor){interpreter->handles[loaded->outputs.items[i]]});
}

static void run_program(const optrace_value *in, optrace_value *out, const void *call)
{
    const struct loaded *loaded = (const struct loaded *)ot_closure_of_call(call);
    /* Any thread may call, so each call has symbols of its own. */
    struct symbol symbols[MAX_PROGRAM_SYMBOLS];
    struct program program = loaded->program;
    for (uint32_t i = 0; i < program.symbols.count; i++)
        symbols[i] = program.symbols.items[i];
    program.symbols.items = symbols;
    if (!match_inputs(loaded, &program, in))
        return;
    struct interpreter interpreter;
    if (ot_interpreter_begin(&interpreter, &program))
        interpret(loaded, &interpreter, in, out);
    ot_interpreter_end(&interpreter);
}

static bool check_runs(struct program *program)
{
    if (program->late_uses.count) {
        const struct late_use *use = program->late_uses.items;
        return program_fail(program, use->at, "'optrace check' says where it is freed",
                            "'%s' is used after it is freed", name_text(program, use->name));
    }
    return ot_program_check_data(program);
}

static bool list_ports(struct loaded *loaded, optrace_safetensors file)
{
    struct program *program = &loaded->program;
    for (uint32_t i = 0; i < program->statements.count && !ot_failed(); i++) {
        const struct statement *statement = &program->statements.items[i];
        loaded->makes_streams |= ot_ops[statement->op].returns == TYPE_STREAM;
        if (statement->form == FORM_OUTPUT)
            (void)ARRAY_PUSH(loaded->outputs, arguments_of(program, statement)->name);
        if (statement->form != FORM_INPUT)
            continue;
        const char *name = name_text(program, statement->result);
        if (!file.id || !optrace_safetensors_has(file, name)) {
            (void)ARRAY_PUSH(loaded->inputs, i);
            continue;
        }
        optrace_tensor weight = loaded->weights[statement->result] =
            optrace_safetensors_load(file, name);
        if (!weight.id)
            return false;
        handle_slot_at(weight.id)->owner_depth = 0;
        match(program, statement, tensor_of(weight));
    }
    return !ot_failed();
}

static bool check_symbols(struct loaded *loaded)
{
    struct program *program = &loaded->program;
    bool gets_value[MAX_PROGRAM_SYMBOLS] = {0};
    for (uint32_t i = 0; i < loaded->inputs.count; i++) {
        const struct statement *input = &program->statements.items[loaded->inputs.items[i]];
        for (uint32_t axis = 0; axis < arguments_of(program, input)[1].list.count; axis++) {
            const struct argument *size;
            const struct symbol *symbol = size_symbol(program, input, axis, &size);
            if (symbol)
                gets_value[symbol - program->symbols.items] = true;
        }
    }
    for (uint32_t i = 0; i < program->symbols.count; i++) {
        const struct symbol *symbol = &program->symbols.items[i];
        if (!symbol->is_known && !gets_value[i])
            return program_fail(
                program, program->statements.items[program->names.items[symbol->name].statement].at,
                "write a number in its place", "no input gives the symbol '%s' a value",
                name_text(program, symbol->name));
    }
    return true;
}

/* The reader leaves an error's place to its caller. */
static void add_place(const struct program *program)
{
    bool has_line = program->error_at != NO_INDEX;
    bool is_unread = program->source.path && !program->statements.count;
    if (ot_call.status != OPTRACE_ERROR_ARGUMENT || !(has_line || is_unread))
        return;
    char cause[CAUSE_BYTES], hint[HINT_BYTES];
    snprintf(cause, sizeof cause, "%s", ot_error_cause());
    snprintf(hint, sizeof hint, "%s", ot_error()->hint);
    ot_clear_error();
    char line[16] = "";
    if (has_line)
        snprintf(line, sizeof line, ":%u", ot_source_line_of(&program->source, program->error_at));
    ot_fail_with_hint(FAIL_ARGUMENT, *hint ? hint : NULL, "%s%s: %s", program->source.path, line,
                      cause);
}

static bool load(struct loaded *loaded, const char *path, const char *weights)
{
    struct program *program = &loaded->program;
    loaded->path = ot_duplicate_string(path);
    if (!loaded->path || !ot_program_load(program, loaded->path) || !check_runs(program))
        return false;
    loaded->weights = ot_alloc_zeroed(program->names.count, sizeof *loaded->weights);
    optrace_safetensors file =
        weights ? optrace_safetensors_open(weights) : (optrace_safetensors){0};
    bool ok = !ot_failed() && list_ports(loaded, file) && check_symbols(loaded);
    optrace_free_safetensors(file);
    /* So that a call on any stream finds the weights ready. */
    return ok && (!weights || optrace_stream_synchronize((optrace_stream){0}) == OPTRACE_OK);
}

optrace_function ot_op_load_function(struct context *context, const char *program,
                                     const char *weights)
{
    struct loaded *loaded = ot_alloc_zeroed(1, sizeof *loaded);
    if (!loaded)
        return (optrace_function){0};
    loaded->closure.release = release_loaded;
    loaded->program.error_at = NO_INDEX;
    const char *slash = strrchr(program, '/');
    optrace_function f = {0};
    if (load(loaded, program, weights))
        f = ot_op_compile(context, slash ? slash + 1 : program, run_program,
                          (int)loaded->inputs.count, (int)loaded->outputs.count);
    if (f.id) {
        ot_function_set_closure(f, &loaded->closure);
        return f;
    }
    add_place(&loaded->program);
    release_loaded(&loaded->closure);
    return f;
}
