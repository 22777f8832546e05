/* The report as SARIF 2.1.0, which CI services show beside the source. */
#include "check/report.h"

#include "core/json_text.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

const char *ot_shortest_path(const char *path)
{
    char folder[PATH_MAX];
    size_t length = *path == '/' && getcwd(folder, sizeof folder) ? strlen(folder) : 0;
    if (length && strncmp(path, folder, length) == 0 && path[length] == '/')
        path += length + 1;
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    return path;
}

static json_t *uri_of(const char *file)
{
    static const char unreserved[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
    struct text uri = {0};
    file = ot_shortest_path(file);
    ot_text_add(&uri, *file == '/' ? "file://" : "");
    for (; *file; file++)
        ot_text_printf(&uri, strchr(unreserved, *file) ? "%c" : "%%%02X", (unsigned char)*file);
    json_t *value = uri.failed ? NULL : json_string(ot_text_string(&uri));
    ot_text_release(&uri);
    return value;
}

static json_t *message_of(const char *text)
{
    return json_pack("{so}", "text", ot_json_text(text));
}

static json_t *location_of(struct finding_place place)
{
    if (place.line > 0)
        return json_pack("{s{s{so} s{si}}}", "physicalLocation", "artifactLocation", "uri",
                         uri_of(place.file), "region", "startLine", place.line);
    return json_pack("{s{s{so}}}", "physicalLocation", "artifactLocation", "uri",
                     uri_of(place.file));
}

static bool add_stack(json_t *stacks, const json_t *frames, const char *title)
{
    if (json_array_size(frames) == 0)
        return true;
    json_t *list = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        struct finding_place place = {text_in(frame, "file"), (int)number_in(frame, "line")};
        ok = json_array_append_new(list, json_pack("{so}", "location", location_of(place))) == 0;
    }
    json_t *stack = json_pack("{so so}", "message", message_of(title), "frames", list);
    return json_array_append_new(stacks, stack) == 0 && ok;
}

static bool add_details(json_t *result, const struct finding *finding)
{
    json_t *stacks = json_array();
    bool ok = add_stack(stacks, json_object_get(finding->details, "stack"), "this access") &&
              add_stack(stacks, json_object_get(finding->details, "other_stack"), "the other") &&
              (!json_array_size(stacks) || json_object_set(result, "stacks", stacks) == 0);
    json_decref(stacks);
    if (ok && finding->count)
        ok = json_object_set_new(result, "occurrenceCount", json_integer(finding->count)) == 0;
    return ok && (!finding->other.file ||
                  json_object_set_new(result, "relatedLocations",
                                      json_pack("[o]", location_of(finding->other))) == 0);
}

json_t *ot_sarif_result(const struct finding *finding)
{
    const struct finding_kind_info *kind = &ot_finding_kinds[finding->kind];
    struct text message = {0};
    ot_text_printf(&message, "%s\nhint: %s", finding->message, finding->hint);
    json_t *result =
        json_pack("{ss si ss so s[o]}", "ruleId", kind->name, "ruleIndex", (int)finding->kind,
                  "level", ot_severity_names[kind->severity], "message",
                  message_of(ot_text_string(&message)), "locations", location_of(finding->place));
    if (result && (message.failed || !add_details(result, finding))) {
        json_decref(result);
        result = NULL;
    }
    ot_text_release(&message);
    return result;
}

void ot_report_sarif(const struct report *report, const json_t *failures, struct text *out)
{
    json_t *rules = json_array(), *notifications = json_array();
    for (int i = 0; i < FINDING_KIND_COUNT; i++) {
        const struct finding_kind_info *kind = &ot_finding_kinds[i];
        json_t *rule = json_pack("{ss so s{ss}}", "id", kind->name, "shortDescription",
                                 message_of(kind->meaning), "defaultConfiguration", "level",
                                 ot_severity_names[kind->severity]);
        out->failed |= json_array_append_new(rules, rule) != 0;
    }
    for (size_t i = 0; i < json_array_size(failures); i++) {
        json_t *notification = json_pack("{ss s{sO}}", "level", "error", "message", "text",
                                         json_array_get(failures, i));
        out->failed |= json_array_append_new(notifications, notification) != 0;
    }
    ot_text_add(out, "{\"$schema\": \"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/"
                     "schemas/sarif-schema-2.1.0.json\",\n\"version\": \"2.1.0\", \"runs\": [{\n"
                     "\"tool\": ");
    ot_text_add_json(out, json_pack("{s{ss ss so}}", "driver", "name", "optrace", "version",
                                    PACKAGE_VERSION, "rules", rules));
    ot_text_add(out, ",\n\"invocations\": ");
    ot_text_add_json(out, json_pack("[{sb so}]", "executionSuccessful", !json_array_size(failures),
                                    "toolExecutionNotifications", notifications));
    ot_text_add(out, ",\n\"results\": [");
    ot_text_add(out, ot_text_string(&report->sarif));
    ot_text_add(out, "\n]}]}\n");
    out->failed |= report->sarif.failed;
}
