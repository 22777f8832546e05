/* Any bytes as a .optrace file, through all that `check`, `fix` and `show` do with one. */
#include "fuzz/target.h"

#include "format/analysis.h"
#include "format/show.h"

#include <string.h>

static void check_spelling(const struct program *program)
{
    struct text first = {0}, second = {0};
    struct program again;
    ot_program_write(program, &first);
    require(ot_program_from_string(&again, "spelled", ot_text_string(&first)),
            "a program's plain spelling can be read");
    ot_program_write(&again, &second);
    require(strcmp(ot_text_string(&first), ot_text_string(&second)) == 0,
            "the plain spelling stays as it is");
    ot_program_release(&again);
    ot_text_release(&first);
    ot_text_release(&second);
}

static void check_fix(const struct survey *survey, bool prunes)
{
    struct text text = {0};
    struct program fixed;
    struct survey resurvey;
    struct findings findings = {0};
    require(ot_fix_program(survey, prunes, &text), "a program can be fixed");
    require(ot_program_from_string(&fixed, "fixed", ot_text_string(&text)) &&
                ot_survey_program(&resurvey, &fixed) && ot_check_program(&resurvey, &findings),
            "a fixed program can be checked");
    for (uint32_t i = 0; i < findings.list.count; i++)
        require(findings.list.items[i].kind != FINDING_RACE, "a fixed program has no race");
    ARRAY_RELEASE(findings.list);
    ot_survey_release(&resurvey);
    ot_program_release(&fixed);
    ot_text_release(&text);
}

static bool inspect(const struct survey *survey, size_t choice, struct text *out)
{
    struct findings findings = {0};
    bool ok = ot_check_program(survey, &findings) && ot_show_picture(&findings, out);
    struct report report = {.wants_json = true, .wants_sarif = true};
    for (uint32_t i = 0; ok && i < findings.list.count; i++)
        ok = ot_report_program_finding(&report, survey, &findings.list.items[i]);
    ot_report_release(&report);
    ARRAY_RELEASE(findings.list);
    if (ok)
        check_fix(survey, choice & 1);
    return ok && ot_show_plans(survey->program, choice & 2 ? DIALECT_CUDA : DIALECT_OPENCL, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct program program;
    struct survey survey = {0};
    struct text out = {0};
    bool is_read = ot_program_load(&program, file_of(data, bytes));
    if (is_read)
        check_spelling(&program);
    if (!is_read || !ot_survey_program(&survey, &program) || !inspect(&survey, bytes, &out)) {
        ot_program_describe_error(&program, &out);
        require_clear_refusal();
    }
    ot_text_release(&out);
    ot_survey_release(&survey);
    ot_program_release(&program);
    return 0;
}
