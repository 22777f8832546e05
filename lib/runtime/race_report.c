#include "runtime/race_report.h"

#include "check/report.h"
#include "core/counter.h"
#include "core/hash_table.h"
#include "core/index_map.h"
#include "core/json_text.h"
#include "core/op.h"
#include "core/output_file.h"
#include "core/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct worded_race {
    struct place places[2];
    optrace_race_access accesses[2];
    struct indices_text indices;
    char message[CAUSE_BYTES], hint[HINT_BYTES];
    optrace_race race;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static optrace_race_handler *handler;
static void *handler_user;
static struct index_map known_pairs;
static struct report race_log = {.wants_json = true};

void ot_set_race_handler(optrace_race_handler *new_handler, void *user)
{
    pthread_mutex_lock(&lock);
    handler = new_handler;
    handler_user = user;
    pthread_mutex_unlock(&lock);
}

static void write_report(const struct race *race, struct worded_race *report)
{
    const struct race_party *parties[2] = {&race->earlier, &race->later};
    char places[2][PLACE_BYTES];
    for (int i = 0; i < 2; i++) {
        ot_site_locate(parties[i]->origin.site, &report->places[i]);
        ot_place_describe(&report->places[i], places[i]);
        report->accesses[i] = (optrace_race_access){ot_ops[parties[i]->origin.op].name,
                                                    parties[i]->stream, report->places[i].file,
                                                    report->places[i].line, parties[i]->writes};
    }
    const optrace_race_access *earlier = &report->accesses[0], *later = &report->accesses[1];
    report->indices = ot_indices_text(&race->shape, race->shared);
    const char *indices = report->indices.string;
    const char *quote = *race->tensor ? "'" : "";
    snprintf(report->message, sizeof report->message,
             "race on %s%s%s: %s on %s at %s %s %" PRId64 " bytes (from %" PRId64 " to %" PRId64
             ") that %s on %s at %s %s, and nothing orders the two%s%s",
             quote, *race->tensor ? race->tensor : "a tensor", quote, later->op, later->stream,
             places[1], later->writes ? "writes" : "reads", race->shared.count, race->shared.first,
             race->shared.last, earlier->op, earlier->stream, places[0],
             earlier->writes ? "writes" : "reads", *indices ? "; they share " : "", indices);
    if (race->is_on_host)
        snprintf(report->hint, sizeof report->hint, "call optrace_stream_synchronize(%s) before %s",
                 earlier->stream, places[1]);
    else
        snprintf(report->hint, sizeof report->hint, "call optrace_wait_stream(%s, %s) before %s",
                 later->stream, earlier->stream, places[1]);
    report->race = (optrace_race){earlier,
                                  later,
                                  *race->tensor ? race->tensor : NULL,
                                  race->shared.first,
                                  race->shared.last,
                                  race->shared.count,
                                  race->policy,
                                  report->message,
                                  report->hint,
                                  indices};
}

static json_t *json_access(const optrace_race_access *access)
{
    return json_pack("{ss so so si sb}", "op", access->op, "stream", ot_json_text(access->stream),
                     "file", ot_json_text(access->file), "line", access->line, "writes",
                     access->writes);
}

static void add_to_log(const optrace_race *race)
{
    struct finding finding = {
        .kind = FINDING_RACE,
        .place = {race->later->file, race->later->line},
        .other = {race->earlier->file, race->earlier->line},
        .buffer = race->tensor,
        .message = race->message,
        .hint = race->hint,
        .details = json_pack("{so so sI sI sI ss ss}", "earlier", json_access(race->earlier),
                             "later", json_access(race->later), "first_byte",
                             (json_int_t)race->first_byte, "last_byte", (json_int_t)race->last_byte,
                             "shared_bytes", (json_int_t)race->shared_bytes, "indices",
                             race->indices, "policy", ot_race_policy_name(race->policy))};
    ot_report_add(&race_log, &finding, NULL);
    ot_text_release(&race_log.text);
    json_decref(finding.details);
}

/* The whole file is written each time, so that it is valid however the program ends. */
static void write_log(const optrace_race *race)
{
    const char *path = ot_settings()->race_log;
    if (!path)
        return;
    if (race)
        add_to_log(race);
    struct text text = {0};
    ot_report_json(&race_log, &text);
    errno = ENOMEM;
    if (text.failed || !ot_write_file(path, ot_text_string(&text), text.bytes.count, 0666))
        ot_warn("cannot write OPTRACE_RACE_LOG, '%s': %s", path, strerror(errno));
    ot_text_release(&text);
}

void ot_start_race_log(void)
{
    pthread_mutex_lock(&lock);
    write_log(NULL);
    pthread_mutex_unlock(&lock);
}

/* A binding or a wrapper makes all its calls from one place, so the ops count too. Never 0. */
static uint64_t key_of_pair(const struct race *race)
{
    uint64_t pair[] = {site_without_label(race->earlier.origin.site), race->earlier.origin.op,
                       site_without_label(race->later.origin.site), race->later.origin.op};
    return XXH3_64bits(pair, sizeof pair) | 1;
}

static bool is_first_of_pair(uint64_t key)
{
    uint32_t *known = index_map_at(&known_pairs, key);
    bool is_first = !known || *known == NO_INDEX;
    if (known)
        *known = 0;
    return is_first;
}

/* It is neither counted nor logged, since the program may be right. */
static void warn_of_doubtful(const struct race *race)
{
    uint64_t key = key_of_pair(race) ^ 2; /* a sure race of the pair is still printed */
    struct worded_race report;
    if (!ot_caught_warnings && ot_warning_was_printed(key))
        return;
    write_report(race, &report);
    ot_warn_until_seen(key,
                       "possible %s\n  the earlier access stands for several old ones, which were "
                       "merged; to be sure, %s",
                       report.message, report.hint);
}

static void deliver(const struct race *race)
{
    /* An earlier error would hide the refusal. */
    bool refuses = race->policy == OPTRACE_RACES_ERROR && !ot_failed();
    uint64_t key = key_of_pair(race);
    struct worded_race report;
    counter_add(COUNTER_RACES, 1);
    pthread_mutex_lock(&lock);
    optrace_race_handler *call = handler;
    void *user = handler_user;
    bool is_first = is_first_of_pair(key);
    bool warns = !call && !refuses && (ot_caught_warnings || !ot_warning_was_printed(key));
    if (is_first || call || refuses || warns)
        write_report(race, &report);
    if (is_first)
        write_log(&report.race);
    pthread_mutex_unlock(&lock);
    if (call) {
        struct call_state outer = ot_begin_callback();
        call(&report.race, user);
        ot_call = outer;
    } else if (warns) {
        ot_warn_until_seen(key, "%s\n  %s%s", report.message,
                           race->policy == OPTRACE_RACES_REPAIR
                               ? "a wait was added; to fix the program, "
                               : "to fix it, ",
                           report.hint);
    }
    if (refuses)
        ot_fail_with_hint(FAIL_RACE, report.hint, "%s", report.message);
}

bool ot_deliver_races(struct race_list *races)
{
    for (uint32_t i = 0; i < races->list.count; i++)
        (races->list.items[i].is_doubtful ? warn_of_doubtful : deliver)(&races->list.items[i]);
    if (races->list.items)
        ARRAY_RELEASE(races->list);
    return !ot_failed();
}
