/* optrace run */
#include "bindings.h"

#include "core/counter.h"
#include "core/output_file.h"
#include "core/settings.h"
#include "format/interpreter.h"
#include "runtime/profile.h"

#include <inttypes.h>
#include <string.h>

struct run {
    const struct options *options;
    struct ports inputs, outputs;
    struct interpreter interpreter;
};

static void report_race(const optrace_race *race, void *user)
{
    const struct source *source = user;
    const optrace_race_access *earlier = race->earlier, *later = race->later;
    struct text message = {0};
    ot_text_printf(&message,
                   "race on '%s': %s on %s %s %" PRId64 " bytes (from %" PRId64 " to %" PRId64
                   ") that %s on %s %s on line %d, and nothing orders the two%s",
                   race->tensor ? race->tensor : "a tensor", later->op, later->stream,
                   later->writes ? "writes" : "reads", race->shared_bytes, race->first_byte,
                   race->last_byte, earlier->op, earlier->stream,
                   earlier->writes ? "writes" : "reads", earlier->line,
                   race->policy == OPTRACE_RACES_REPAIR ? "; a wait was added" : "");
    struct text out = {0};
    ot_text_printf(&out, "%s:%d: %s: ", source->path, later->line,
                   race->policy == OPTRACE_RACES_ERROR ? "error" : "warning");
    ot_add_printable(&out, ot_text_string(&message));
    ot_text_add(&out, " [race]\n");
    if (later->line > 0 && (uint32_t)later->line <= source_line_count(source)) {
        uint32_t start = source->starts.items[later->line - 1];
        start += (uint32_t)strspn(ot_text_string(&source->text) + start, " \t");
        ot_source_quote(source, start, &out);
    }
    ot_text_printf(&out, "  hint: add wait_stream(%s, %s) before line %d, or run 'optrace fix'\n",
                   later->stream, earlier->stream, later->line);
    print_message(&out);
    ot_text_release(&message);
}

static optrace_tensor tensor_of_port(const struct run *run, const struct port *port)
{
    return (optrace_tensor){run->interpreter.handles[port->name]};
}

static bool write_inputs(struct run *run)
{
    if (!ot_interpreter_make_inputs(&run->interpreter))
        return false;
    for (uint32_t i = 0; i < run->inputs.list.count; i++) {
        struct port *input = &run->inputs.list.items[i];
        run->interpreter.context->forced_site = run->interpreter.file_site | input->statement->line;
        if (input->file.id)
            optrace_safetensors_read(input->file, input->stored_name, 0,
                                     tensor_of_port(run, input));
        else
            optrace_write(tensor_of_port(run, input), input->array.data, input->array.bytes);
        ot_free(input->array.data);
        input->array.data = NULL;
    }
    return optrace_device_synchronize() == OPTRACE_OK;
}

static bool make_calls(struct run *run)
{
    struct interpreter *interpreter = &run->interpreter;
    const struct program *program = interpreter->program;
    if (run->options->eager)
        optrace_enter_arena();
    else
        optrace_enter_trace(program->source.path);
    for (uint32_t i = 0; i < program->statements.count && ot_interpreter_call(interpreter, i); i++)
        ot_interpreter_release(interpreter, i);
    ot_interpreter_unwind(interpreter, interpreter->outer_scopes);
    return optrace_device_synchronize() == OPTRACE_OK;
}

static void describe_counters(struct text *json)
{
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        ot_text_printf(json, "%s\"%s\": %" PRId64, counter ? ", " : "{", ot_counter_names[counter],
                       counter_value(counter));
    ot_text_add(json, "}\n");
}

static bool fetch(optrace_tensor tensor, struct npy_array *array)
{
    array->dtype = optrace_dtype_of(tensor);
    array->rank = optrace_rank(tensor);
    for (int axis = 0; axis < array->rank; axis++)
        array->shape[axis] = optrace_size(tensor, axis);
    array->bytes = (size_t)(optrace_numel(tensor) * dtype_bytes(array->dtype));
    array->data = ot_failed() ? NULL : ot_alloc(array->bytes + 1);
    return optrace_read(tensor, array->data, array->bytes) == OPTRACE_OK;
}

/* All are read before any is written, so that a failure replaces no file. */
static bool fetch_outputs(struct run *run)
{
    for (uint32_t i = 0; i < run->outputs.list.count; i++) {
        struct port *output = &run->outputs.list.items[i];
        run->interpreter.program->error_at = output->statement->at;
        if (!fetch(tensor_of_port(run, output), &output->array))
            return false;
    }
    return true;
}

static enum exit_status give_outputs(struct run *run)
{
    const struct program *program = run->interpreter.program;
    for (uint32_t i = 0; i < run->outputs.list.count; i++) {
        struct port *output = &run->outputs.list.items[i];
        if (output->path && !save_output(program, &run->outputs, i))
            return report_error("optrace");
        if (!output->path) {
            /* As the line spells it, which may be the name that a keep gave. */
            const char *spelling = ot_text_string(&program->source.text) + output->statement->at;
            print_array((struct span){spelling, spelling + ot_word_length(spelling)},
                        &output->array);
        }
        ot_free(output->array.data);
        output->array.data = NULL;
    }
    return EXIT_FINE;
}

/* The counters and the timeline of a failed run help to explain it, but replace no file. */
static bool may_report(const char *path, enum exit_status status)
{
    struct file_identity old;
    return path && (status == EXIT_FINE || !ot_identify_output(path, &old) || *old.name ||
                    old.is_appended_to);
}

static enum exit_status run_on_device(struct run *run, struct program *program)
{
    struct interpreter *interpreter = &run->interpreter;
    enum exit_status status = EXIT_FINE;
    bool ok = ot_interpreter_begin(interpreter, program);
    interpreter->gives_names = true;
    interpreter->never_traces = run->options->eager;
    optrace_set_race_handler(report_race, &program->source);
    const char *timeline = run->options->timeline;
    ok = ok && (!timeline || ot_profile_start(timeline));
    if (!ok || !optrace_device_name() || !write_inputs(run) || !make_calls(run))
        status = report_program_error(program);
    /* The counters are the program's own: reading an output may launch a kernel too. */
    struct text stats = {0};
    describe_counters(&stats);
    if (status == EXIT_FINE)
        status = fetch_outputs(run) ? give_outputs(run) : report_program_error(program);
    const char *stats_path = run->options->stats;
    if (may_report(stats_path, status) && !save_text(stats_path, &stats) && status == EXIT_FINE)
        status = EXIT_BAD_INPUT;
    ot_text_release(&stats);
    /* After a refusal, earlier work may still be running. */
    if (status == EXIT_FAULTY_PROGRAM)
        optrace_device_synchronize();
    if (!may_report(timeline ? timeline : ot_settings()->timeline, status))
        ot_profiling = false; /* so that no timeline is written, now or at exit */
    else if (!ot_profile_finish() && status == EXIT_FINE)
        status = EXIT_BAD_INPUT;
    ot_interpreter_end(interpreter);
    return status;
}

/* Mistakes are found before the device does anything. */
static enum exit_status rehearse(struct program *program)
{
    struct survey survey;
    struct findings findings = {0};
    enum exit_status status = survey_program(program, &survey);
    if (status == EXIT_FINE)
        status = ot_check_lifetimes(&survey, &findings) ? report_findings(&findings, NULL)
                                                        : report_program_error(program);
    ARRAY_RELEASE(findings.list);
    ot_survey_release(&survey);
    return status;
}

enum exit_status run_program(struct program *program, const struct options *options)
{
    struct run run = {.options = options};
    enum exit_status status = ot_program_check_data(program)
                                  ? bind_ports(program, options, &run.inputs, &run.outputs)
                                  : report_program_error(program);
    if (status == EXIT_FINE)
        status = rehearse(program);
    if (status == EXIT_FINE)
        status = run_on_device(&run, program);
    release_ports(&run.inputs);
    release_ports(&run.outputs);
    return status;
}
