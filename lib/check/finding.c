#include "check/finding.h"

#include "core/json_text.h"

#include <string.h>

const struct finding_kind_info ot_finding_kinds[] = {
#define X(kind, name, severity, meaning) {name, SEVERITY_##severity, meaning},
    FINDING_KINDS(X)
#undef X
};

const char *const ot_severity_names[] = {"error", "warning", "note"};

json_t *ot_finding_to_json(const struct finding *finding)
{
    const struct finding_kind_info *kind = &ot_finding_kinds[finding->kind];
    json_t *object =
        json_pack("{ss ss si so so so so}", "kind", kind->name, "severity",
                  ot_severity_names[kind->severity], "line", finding->place.line, "other_line",
                  finding->other.file ? json_integer(finding->other.line) : json_null(), "buffer",
                  ot_json_text(finding->buffer), "message", ot_json_text(finding->message), "hint",
                  ot_json_text(finding->hint));
    if (object && (!finding->details || json_object_update(object, finding->details) == 0) &&
        (!finding->count ||
         json_object_set_new(object, "count", json_integer(finding->count)) == 0))
        return object;
    json_decref(object);
    return NULL;
}

bool ot_finding_from_json(json_t *object, struct finding *finding)
{
    *finding = (struct finding){.place = {text_in(object, "file"), (int)number_in(object, "line")},
                                .other = {json_string_value(json_object_get(object, "other_file")),
                                          (int)number_in(object, "other_line")},
                                .buffer = json_string_value(json_object_get(object, "buffer")),
                                .message = text_in(object, "message"),
                                .hint = text_in(object, "hint"),
                                .count = number_in(object, "count"),
                                .details = object};
    while (finding->kind < FINDING_KIND_COUNT &&
           strcmp(ot_finding_kinds[finding->kind].name, text_in(object, "kind")) != 0)
        finding->kind++;
    return finding->kind < FINDING_KIND_COUNT;
}
