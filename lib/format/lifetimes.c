/* Follows frees, keeps and owning scopes through a program, without making a call. */
#include "format/program.h"

struct open_scope {
    uint32_t statement;
    uint32_t first_owned; /* NO_INDEX if it owns no handles */
};

struct walk {
    struct program *program;
    ARRAY(struct open_scope) scopes;
    ARRAY(uint32_t) owned;
    uint32_t *owners; /* for each name, how many owning scopes it is in */
    uint32_t depth;
};

static bool use(struct walk *walk, uint32_t statement, uint32_t name, uint32_t at)
{
    struct program *program = walk->program;
    struct name *used = &program->names.items[name];
    if (used->last_use != NO_INDEX)
        used->last_use = statement;
    if (used->freed_by == NO_INDEX)
        return true;
    for (uint32_t i = program->late_uses.count, seen = 0; i-- > 0 && seen < MAX_PARAMETERS; seen++)
        if (program->late_uses.items[i].statement == statement &&
            program->late_uses.items[i].name == name)
            return true;
    return ARRAY_PUSH(program->late_uses, (struct late_use){statement, name, at});
}

static void end_name(struct program *program, uint32_t name, uint32_t statement)
{
    if (program->names.items[name].freed_by == NO_INDEX)
        program->names.items[name].freed_by = statement;
}

static bool check_innermost(struct walk *walk, const struct argument *scope)
{
    struct program *program = walk->program;
    uint32_t entry = program->names.items[scope->name].statement, open = walk->scopes.count;
    while (open && walk->scopes.items[open - 1].statement != entry)
        open--;
    if (!open)
        return program_fail(program, scope->at, "", "the scope '%s' has already ended",
                            name_text(program, scope->name));
    uint32_t innermost = walk->scopes.items[walk->scopes.count - 1].statement;
    return open == walk->scopes.count ||
           program_fail(program, scope->at, "scopes end innermost first",
                        "the scope of line %u is still open inside '%s'",
                        program->statements.items[innermost].line, name_text(program, scope->name));
}

static void exit_scope(struct walk *walk, uint32_t statement)
{
    uint32_t kept = walk->scopes.items[--walk->scopes.count].first_owned;
    if (kept == NO_INDEX)
        return;
    for (uint32_t i = kept; i < walk->owned.count; i++) {
        uint32_t name = walk->owned.items[i];
        if (walk->owners[name] == walk->depth)
            end_name(walk->program, name, statement);
        else if (walk->owners[name])
            walk->owned.items[kept++] = name;
    }
    walk->owned.count = kept;
    walk->depth--;
}

static bool follow_scopes(struct walk *walk, uint32_t index)
{
    const struct statement *statement = &walk->program->statements.items[index];
    if (statement->op == OP_EXIT) {
        if (!check_innermost(walk, arguments_of(walk->program, statement)))
            return false;
        exit_scope(walk, index);
    } else if (ot_ops[statement->op].returns == TYPE_SCOPE) {
        bool owns = statement->op == OP_ENTER_TRACE || statement->op == OP_ENTER_ARENA;
        walk->depth += owns;
        return ARRAY_PUSH(walk->scopes,
                          (struct open_scope){index, owns ? walk->owned.count : NO_INDEX});
    }
    return true;
}

static bool follow_call(struct walk *walk, uint32_t index)
{
    struct program *program = walk->program;
    const struct statement *statement = &program->statements.items[index];
    const struct op_info *info = &ot_ops[statement->op];
    const struct argument *arguments = arguments_of(program, statement);
    for (uint32_t i = 0; i < statement->end_argument - statement->first_argument; i++)
        if (arguments[i].kind == ARGUMENT_NAME &&
            !use(walk, index, arguments[i].name, arguments[i].at))
            return false;
    if (statement->stream != NO_INDEX && !use(walk, index, statement->stream, statement->at))
        return false;
    for (int i = 0; i < info->parameter_count; i++) {
        if (arguments[i].kind != ARGUMENT_NAME || symbol_in(program, &arguments[i]))
            continue;
        uint32_t name = arguments[i].name;
        if (info->parameters[i].use == USE_FREE && program->names.items[name].is_borrowed)
            return program_fail(program, arguments[i].at, "free only what new_stream has made",
                                "'%s' is borrowed, and cannot be freed", name_text(program, name));
        if (info->parameters[i].use == USE_FREE)
            end_name(program, name, index);
        if (info->result == RESULT_BORROWED && walk->owners[name])
            walk->owners[name]--;
    }
    if (info->kind == KIND_SCOPE)
        return follow_scopes(walk, index);
    if (info->result == RESULT_BORROWED || !walk->depth)
        return true;
    for (uint32_t i = 0; i < statement_names(statement); i++) {
        walk->owners[statement->result + i] = walk->depth;
        if (!ARRAY_PUSH(walk->owned, statement->result + i))
            return false;
    }
    return true;
}

bool ot_program_find_lifetimes(struct program *program)
{
    struct walk walk = {.program = program};
    walk.owners = ot_alloc_zeroed(program->names.count, sizeof *walk.owners);
    bool ok = walk.owners;
    for (uint32_t i = 0; ok && i < program->statements.count; i++)
        ok = program->statements.items[i].form != FORM_CALL || follow_call(&walk, i);
    for (uint32_t i = 0; ok && i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        if (statement->form != FORM_OUTPUT)
            continue;
        uint32_t name = arguments_of(program, statement)->name;
        ok = use(&walk, i, name, statement->at);
        program->names.items[name].last_use = NO_INDEX;
    }
    ot_free(walk.owners);
    ARRAY_RELEASE(walk.scopes);
    ARRAY_RELEASE(walk.owned);
    return ok;
}
