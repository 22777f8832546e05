/* The commands that need no device: check, fix and show. */
#include "tool.h"

#include "format/analysis.h"
#include "format/placeholders.h"
#include "format/show.h"

#include <stdio.h>

enum exit_status survey_program(struct program *program, struct survey *survey)
{
    if (ot_survey_program(survey, program))
        return EXIT_FINE;
    report_program_error(program);
    if (ot_program_has_unknown_symbols(program)) {
        struct text note = {0};
        ot_text_add(&note, "  note: this is with ");
        ot_describe_placeholders(program, &note);
        ot_text_add(&note, "; --size gives a symbol its real value\n");
        print_message(&note);
    }
    return EXIT_BAD_INPUT;
}

static enum exit_status check(const struct survey *survey, const struct options *options,
                              struct findings *findings)
{
    return ot_check_program(survey, findings) ? report_findings(findings, options)
                                              : report_program_error(survey->program);
}

/* No wait repairs a use after free, so a program with one replaces no file. */
static enum exit_status fix(const struct survey *survey, const struct options *options,
                            struct findings *findings, struct text *out)
{
    if (!ot_check_lifetimes(survey, findings) || !ot_fix_program(survey, options->prune, out))
        return report_program_error(survey->program);
    const char *path = options->in_place ? options->file : options->output;
    if (!path)
        print_result(out);
    enum exit_status status = report_findings(findings, NULL);
    if (path && status != EXIT_FINE)
        fprintf(stderr, "optrace: note: errors remain, so '%s' is not written\n", path);
    else if (path && !save_text(path, out))
        status = EXIT_BAD_INPUT;
    return status;
}

static enum exit_status show(const struct survey *survey, enum form form, struct findings *findings,
                             struct text *out)
{
    struct program *program = survey->program;
    if (form == AS_TEXT)
        ot_program_write(program, out);
    else if (form == AS_PLAN)
        ot_show_plans(program, DIALECT_OPENCL, out);
    else if (form == AS_SCHEDULE || form == AS_LOOPS)
        ot_show_kernels(program, DIALECT_OPENCL, form == AS_LOOPS ? KERNEL_LOOPS : KERNEL_SCHEDULE,
                        out);
    else if (form != AS_DOT)
        ot_show_kernels(program, form == AS_CUDA ? DIALECT_CUDA : DIALECT_OPENCL, KERNEL_SOURCE,
                        out);
    else if (ot_check_program(survey, findings))
        ot_show_picture(findings, out);
    if (ot_failed())
        return report_program_error(program);
    print_result(out);
    return EXIT_FINE;
}

enum exit_status inspect_program(struct program *program, const struct options *options)
{
    struct survey survey;
    struct findings findings = {0};
    struct text out = {0};
    enum exit_status status = survey_program(program, &survey);
    if (status == EXIT_FINE && options->command == COMMAND_CHECK)
        status = check(&survey, options, &findings);
    else if (status == EXIT_FINE && options->command == COMMAND_FIX)
        status = fix(&survey, options, &findings, &out);
    else if (status == EXIT_FINE)
        status = show(&survey, options->form, &findings, &out);
    ot_text_release(&out);
    ARRAY_RELEASE(findings.list);
    ot_survey_release(&survey);
    return status;
}
