/* Records a program as `run` would, and plans it instead of running it. */
#include "format/show.h"

#include "core/hash_table.h"
#include "core/settings.h"
#include "format/interpreter.h"
#include "format/placeholders.h"
#include "plan/plan.h"

struct preview {
    struct interpreter interpreter;
    struct target target;
    bool shows_kernels;
    struct index_map shown_kernels;
    struct text *out;
};

static const char *comment_sign(const struct preview *preview)
{
    return preview->shows_kernels && preview->target.form == KERNEL_SOURCE ? "//" : "#";
}

static void add_kernels(struct preview *preview, const struct plan *plan)
{
    for (uint32_t i = 0; i < plan->kernels.count; i++) {
        const struct plan_kernel *kernel = &plan->kernels.items[i];
        uint32_t *shown =
            index_map_at(&preview->shown_kernels, XXH3_64bits(kernel->name, strlen(kernel->name)));
        bool has_form = preview->target.form == KERNEL_SOURCE || !kernel->is_built_alone;
        if (has_form && shown && *shown == NO_INDEX) {
            *shown = 0;
            ot_text_printf(preview->out, "%s%s", preview->out->bytes.count ? "\n" : "",
                           kernel->source);
        }
    }
}

/* Planning empties the recorder, so the streams' names and the calls are copied first. */
static bool add_plan(struct preview *preview)
{
    struct recorder *recorder = &preview->interpreter.context->recorder;
    uint32_t count = recorder->bindings.streams.count;
    if (!recorder->bindings.calls.count)
        return true;
    char **names = ot_alloc_zeroed(count, sizeof *names);
    for (uint32_t i = 0; names && i < count; i++)
        names[i] = ot_duplicate_string(recorder->bindings.streams.items[i]->name);
    struct origin *calls = ot_duplicate(recorder->bindings.calls.items,
                                        recorder->bindings.calls.count * sizeof *calls);
    struct plan *plan = ot_recorder_plan(recorder, &preview->target);
    if (plan && plan->refused)
        ot_text_printf(preview->out, "%s a race under the policy 'error' stops this part\n",
                       comment_sign(preview));
    else if (plan && preview->shows_kernels)
        add_kernels(preview, plan);
    else if (plan)
        ot_plan_print(plan, (const char *const *)names, calls, preview->out);
    for (uint32_t i = 0; names && i < count; i++)
        ot_free(names[i]);
    ot_free((void *)names);
    ot_free(calls);
    ot_plan_free(plan);
    return !ot_failed();
}

static bool breaks_graph(const struct statement *statement)
{
    enum op_order order = ot_ops[statement->op].order;
    return order == ORDER_SYNCHRONIZE_CURRENT || order == ORDER_SYNCHRONIZE_STREAM ||
           order == ORDER_SYNCHRONIZE_EVENT || order == ORDER_SYNCHRONIZE_DEVICE ||
           order == ORDER_QUERY_STREAM || order == ORDER_QUERY_EVENT;
}

static bool plan_statements(struct preview *preview)
{
    struct interpreter *interpreter = &preview->interpreter;
    const struct program *program = interpreter->program;
    interpreter->gives_names = true;
    if (!optrace_enter_race_policy(OPTRACE_RACES_REPAIR).id || !optrace_enter_fake().id ||
        !ot_interpreter_make_inputs(interpreter) || !ot_scope_enter_planning(interpreter->context))
        return false;
    uint32_t scopes = interpreter->context->scopes.count;
    for (uint32_t i = 0; i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        if (!ot_interpreter_call(interpreter, i) || (breaks_graph(statement) && !add_plan(preview)))
            return false;
        if (breaks_graph(statement) && !preview->shows_kernels) {
            ot_text_printf(preview->out, "# graph break on line %u: ", statement->line);
            ot_statement_write(program, statement, preview->out);
            ot_text_add(preview->out, "\n");
        }
        ot_interpreter_release(interpreter, i);
    }
    ot_interpreter_unwind(interpreter, scopes);
    return add_plan(preview);
}

static bool show(struct program *program, struct preview *preview)
{
    if (ot_program_has_unknown_symbols(program)) {
        ot_text_printf(preview->out, "%s for ", comment_sign(preview));
        ot_describe_placeholders(program, preview->out);
        ot_text_add(preview->out, "; --size chooses other values\n");
    }
    bool ok = ot_interpreter_begin(&preview->interpreter, program) && plan_statements(preview);
    ot_interpreter_end(&preview->interpreter);
    ot_index_map_release(&preview->shown_kernels);
    return ok;
}

bool ot_show_plans(struct program *program, enum dialect_id dialect, struct text *out)
{
    return show(program, &(struct preview){.target = ot_typical_target(dialect), .out = out});
}

bool ot_show_kernels(struct program *program, enum dialect_id dialect, enum kernel_form form,
                     struct text *out)
{
    bool is_for_gpu = form != KERNEL_SOURCE && ot_settings()->force_gpu_loops;
    struct preview preview = {.target = ot_typical_target(is_for_gpu ? DIALECT_CUDA : dialect),
                              .shows_kernels = true,
                              .out = out};
    preview.target.form = form;
    preview.target.shape = ot_settings()->loop_shape;
    return show(program, &preview);
}
