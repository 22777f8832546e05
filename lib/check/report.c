#include "check/report.h"

#include "check/printable.h"
#include "core/diagnostic.h"
#include "core/json_text.h"

#include <inttypes.h>
#include <string.h>

/* Names come from the program, so no control character of theirs reaches the terminal. */
static const char *add_line(struct text *out, const char *line)
{
    const char *end = line + strcspn(line, "\n");
    while (line < end)
        line = ot_add_printable_character(out, line);
    return end;
}

static void describe(const struct finding *finding, const char *quote, struct text *out)
{
    const struct finding_kind_info *kind = &ot_finding_kinds[finding->kind];
    ot_add_printable(out, finding->place.file);
    if (finding->place.line)
        ot_text_printf(out, ":%d", finding->place.line);
    ot_text_printf(out, ": %s: ", ot_severity_names[kind->severity]);
    const char *rest = add_line(out, finding->message);
    if (finding->count > 1)
        ot_text_printf(out, " (%" PRId64 " times)", finding->count);
    ot_text_printf(out, " [%s]", kind->name);
    while (*rest) {
        ot_text_add(out, "\n  ");
        rest = add_line(out, rest + 1);
    }
    ot_text_printf(out, "\n%s  hint: ", quote ? quote : "");
    ot_add_printable(out, finding->hint);
    ot_text_add(out, "\n");
}

static void add_item(struct text *list, json_t *item)
{
    ot_text_add(list, list->bytes.count ? ",\n  " : "\n  ");
    ot_text_add_json(list, item);
}

bool ot_report_add(struct report *report, const struct finding *finding, const char *quote)
{
    describe(finding, quote, &report->text);
    if (report->wants_json)
        add_item(&report->json, ot_finding_to_json(finding));
    if (report->wants_sarif)
        add_item(&report->sarif, ot_sarif_result(finding));
    report->count++;
    report->counts[ot_finding_kinds[finding->kind].severity]++;
    return !(report->text.failed || report->json.failed || report->sarif.failed) ||
           ot_fail(FAIL_HOST_MEMORY, "the host has no room for the report");
}

void ot_report_json(const struct report *report, struct text *out)
{
    ot_text_add(out, "{\"findings\": [");
    ot_text_add(out, ot_text_string(&report->json));
    ot_text_add(out, report->count ? "\n]}\n" : "]}\n");
    out->failed |= report->json.failed;
}

void ot_report_release(struct report *report)
{
    ot_text_release(&report->text);
    ot_text_release(&report->json);
    ot_text_release(&report->sarif);
}
