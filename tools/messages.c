/* What the command prints, and the exit status that goes with it. */
#include "tool.h"

#include "core/output_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BATCH_BYTES = 1 << 16 };

void print_result(struct text *text)
{
    fputs(ot_text_string(text), stdout);
    ot_text_release(text);
}

void print_message(struct text *text)
{
    fputs(text->failed ? "optrace: error: memory has run out\n" : ot_text_string(text), stderr);
    ot_text_release(text);
}

static enum exit_status take_status(void)
{
    optrace_status status = ot_call.status;
    bool is_device_memory = ot_take_error(FAIL_DEVICE_MEMORY);
    ot_clear_error();
    if (status == OPTRACE_ERROR_RACE || status == OPTRACE_ERROR_INDEX)
        return EXIT_FAULTY_PROGRAM;
    if (status == OPTRACE_ERROR_NO_DEVICE || status == OPTRACE_ERROR_DEVICE ||
        status == OPTRACE_ERROR_INTERNAL || is_device_memory)
        return EXIT_DEVICE_FAILED;
    return EXIT_BAD_INPUT;
}

enum exit_status report_error(const char *subject)
{
    fprintf(stderr, "%s: error: %s\n", subject, ot_error_cause());
    if (ot_error() && *ot_error()->hint && ot_call.status != OPTRACE_ERROR_NO_DEVICE)
        fprintf(stderr, "  hint: %s\n", ot_error()->hint);
    return take_status();
}

enum exit_status report_program_error(const struct program *program)
{
    struct text message = {0};
    /* The race handler has reported a race. */
    if (ot_call.status != OPTRACE_ERROR_RACE)
        ot_program_describe_error(program, &message);
    print_message(&message);
    return take_status();
}

bool save_report(const struct report *report, const json_t *failures, const struct options *options)
{
    struct text json = {0}, sarif = {0};
    if (report->wants_json)
        ot_report_json(report, &json);
    if (report->wants_sarif)
        ot_report_sarif(report, failures, &sarif);
    bool ok = (!report->wants_json || save_text(options->json, &json)) &&
              (!report->wants_sarif || save_text(options->sarif, &sarif));
    ot_text_release(&json);
    ot_text_release(&sarif);
    return ok;
}

enum exit_status report_findings(const struct findings *findings, const struct options *options)
{
    struct report report = {.wants_json = options && options->json,
                            .wants_sarif = options && options->sarif};
    bool ok = true;
    for (uint32_t i = 0; ok && i < findings->list.count; i++) {
        ok = ot_report_program_finding(&report, findings->survey, &findings->list.items[i]);
        if (report.text.bytes.count > MESSAGE_BATCH_BYTES)
            print_message(&report.text);
    }
    print_message(&report.text);
    enum exit_status status = report.counts[SEVERITY_ERROR] ? EXIT_FAULTY_PROGRAM : EXIT_FINE;
    if (!ok)
        status = report_program_error(findings->survey->program);
    else if (options && !save_report(&report, NULL, options))
        status = EXIT_BAD_INPUT;
    ot_report_release(&report);
    return status;
}

bool report_unwritable(const char *path)
{
    fprintf(stderr, "%s: error: cannot write it: %s\n", path, strerror(errno));
    return false;
}

bool save_text(const char *path, const struct text *text)
{
    errno = ENOMEM;
    return (!text->failed && ot_write_file(path, ot_text_string(text), text->bytes.count, 0666)) ||
           report_unwritable(path);
}
