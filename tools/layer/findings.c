/* Words each finding once, sends it to the command, and counts its repeats. */
#include "command.h"

#include "channel.h"
#include "core/hash_table.h"
#include "core/index_map.h"
#include "core/json_text.h"

#include <inttypes.h>

enum { MOST_OF_A_KIND = 1000 };
enum kind { RACE, POSSIBLE_RACE, UNFLUSHED_WAIT, KIND_COUNT };

static const char *const kind_names[] = {"race", "possible_race", "unflushed_wait"};

static const struct {
    const char *assumed, *remedy;
} assumptions[] = {
    [ASSUMES_BYTES] = {"touches every byte of its argument",
                       "if the calls touch different bytes, pass sub-buffers"},
    [ASSUMES_WRITE] = {"writes its argument, which is not const, and every byte of it",
                       "if the kernel only reads it, declare it const or make the buffer "
                       "CL_MEM_READ_ONLY; if the calls touch different bytes, pass sub-buffers"},
    [ASSUMES_UNTOLD] = {"writes all of its argument, whose qualifiers the driver does not tell",
                        "if the kernel only reads it, make the buffer CL_MEM_READ_ONLY or build "
                        "the program from source"},
    [ASSUMES_LAYOUT] = {"touches all of an image whose layout is not known",
                        "if the calls touch different pixels, suppress this"},
    [ASSUMES_HOST_READ] = {"ends a mapping that the host was still reading",
                           "OpenCL wants the unmap to finish before a write starts"},
    [ASSUMES_NO_ORDER] = {"is not ordered by something that the layer cannot see",
                          "if the cause in the note orders them, suppress this"},
    [ASSUMES_FOLDED] = {"touches these bytes, as its many old accesses were folded together",
                        "a clFinish now and then keeps the check exact"},
};

struct finding {
    uint64_t *count;
    uint64_t serial;
};

static struct index_map finding_of_key;
static ARRAY(struct finding) findings;

/* Gives the place for a new finding's count. Null for a repeat, which it counts. */
static uint64_t **enter(enum kind kind, const struct party *earlier, const struct party *later,
                        uint64_t serial, bool is_repaired)
{
    static unsigned counts[KIND_COUNT];
    if (ot_layer.has_stopped || ot_failed())
        return NULL;
    const uint64_t key[] = {kind,        is_repaired, earlier->site,   earlier->call,
                            later->site, later->call, later->argument, earlier->argument};
    uint32_t *index = index_map_at(&finding_of_key, XXH3_64bits(key, sizeof key));
    if (!index)
        return NULL;
    if (*index != NO_INDEX) {
        struct finding *known = &findings.items[*index];
        if (known->count && (!serial || known->serial != serial))
            ++*known->count;
        known->serial = serial;
        return NULL;
    }
    if (!ARRAY_PUSH(findings, (struct finding){NULL, serial}))
        return NULL;
    *index = findings.count - 1;
    if (++counts[kind] == MOST_OF_A_KIND + 1)
        ot_channel_tell(CHANNEL_NOTE, "only the first %d findings of kind %s are shown",
                        MOST_OF_A_KIND, kind_names[kind]);
    return counts[kind] <= MOST_OF_A_KIND ? &findings.items[*index].count : NULL;
}

static void set_text(json_t *object, const char *prefix, const char *name, const char *string)
{
    char key[32];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    json_object_set_new(object, key, ot_json_text(string));
}

static void set_number(json_t *object, const char *prefix, const char *name, int64_t value)
{
    char key[32];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    json_object_set_new(object, key, json_integer(value));
}

static void describe_call(json_t *object, const char *prefix, const struct party *party,
                          struct text *out)
{
    const struct kernel_argument *argument = ot_kernel_argument(party->argument);
    struct place place;
    char where[PLACE_BYTES], caller[PLACE_BYTES];
    ot_site_locate(party->site, &place);
    ot_place_describe(&place, where);
    ot_site_function(party->site, caller);
    set_text(object, prefix, "file", place.file);
    set_number(object, prefix, "line", place.line);
    set_text(object, prefix, "caller", caller);
    set_text(object, prefix, "function", ot_calls[party->call].function);
    set_number(object, prefix, "queue", party->queue);
    ot_text_add(out, ot_calls[party->call].function);
    if (argument) {
        set_text(object, prefix, "kernel", argument->kernel);
        set_number(object, prefix, "argument", argument->index);
        ot_text_printf(out, " of %s", argument->kernel);
        if (argument->index < 0)
            ot_text_add(out, " (a pointer from clSetKernelExecInfo)");
        else
            ot_text_printf(out, " (argument %d%s%s)", argument->index, *argument->name ? ", " : "",
                           argument->name);
    }
    ot_text_printf(out, " on queue %u, %s%s%sat %s", party->queue, *caller ? "in " : "", caller,
                   *caller ? " " : "", where);
}

static json_t *begin_finding(enum kind kind)
{
    return json_pack("{ssss}", "kind", kind_names[kind], "severity",
                     kind == RACE ? "error" : "warning");
}

static uint64_t *send_finding(json_t *object, struct text *message, struct text *hint)
{
    set_text(object, "", "message", ot_text_string(message));
    set_text(object, "", "hint", ot_text_string(hint));
    char *json = json_dumps(object, JSON_COMPACT);
    uint64_t *count = json ? ot_channel_send_finding(json) : NULL;
    if (!json)
        ot_fail(FAIL_HOST_MEMORY, "the host has no room for a finding");
    free(json);
    json_decref(object);
    ot_text_release(message);
    ot_text_release(hint);
    return count;
}

static void describe_bytes(json_t *object, const struct conflict *conflict, struct text *out)
{
    const struct storage *storage = conflict->storage;
    struct shared_bytes shared =
        ot_regions_shared(conflict->earlier_region, conflict->later_region);
    set_text(object, "", "buffer", storage->name);
    set_number(object, "", "first_byte", shared.first);
    set_number(object, "", "last_byte", shared.last);
    set_number(object, "", "bytes", shared.count);
    if (!storage->site) {
        ot_text_printf(out, "%" PRId64 " bytes of host memory from 0x%" PRIx64, shared.count,
                       (uint64_t)shared.first);
        return;
    }
    if (shared.count <= shared.last - shared.first)
        ot_text_printf(out, "%" PRId64 " of the ", shared.count);
    ot_text_printf(out, "bytes %" PRId64 " to %" PRId64 " of %s", shared.first, shared.last,
                   storage->name);
}

static void describe_party(json_t *object, const char *prefix, const struct party *party,
                           struct text *out)
{
    ot_text_printf(out, "\n%s by ", party->writes ? "written" : "read");
    describe_call(object, prefix, party, out);
}

static void describe_assumptions(const struct conflict *conflict, struct text *message,
                                 struct text *hint)
{
    enum assumption first = conflict->earlier.assumption, second = conflict->later.assumption;
    if (first != ASSUMES_NOTHING) {
        ot_text_printf(message, "\nassumed: %s call %s", first == second ? "each" : "the first",
                       assumptions[first].assumed);
    }
    if (second != ASSUMES_NOTHING && second != first)
        ot_text_printf(message, "\nassumed: the second call %s", assumptions[second].assumed);
    if (first != ASSUMES_NOTHING || second != ASSUMES_NOTHING)
        ot_text_printf(hint, "%s; otherwise ", assumptions[first > second ? first : second].remedy);
}

void ot_report_conflict(const struct conflict *conflict)
{
    const struct party *earlier = &conflict->earlier, *later = &conflict->later;
    enum kind kind = earlier->assumption == ASSUMES_NOTHING && later->assumption == ASSUMES_NOTHING
                         ? RACE
                         : POSSIBLE_RACE;
    uint64_t **count = enter(kind, earlier, later, conflict->serial, conflict->is_repaired);
    if (!count)
        return;
    json_t *object = begin_finding(kind);
    struct text message = {0}, hint = {0};
    ot_text_add(&message, kind == RACE ? "race on " : "possible race on ");
    describe_bytes(object, conflict, &message);
    describe_party(object, "other_", earlier, &message);
    describe_party(object, "", later, &message);
    if (conflict->storage->site) {
        char where[PLACE_BYTES];
        ot_site_describe(conflict->storage->site, where);
        ot_text_printf(&message, "\n%s was made at %s", conflict->storage->name, where);
    }
    describe_assumptions(conflict, &message, &hint);
    ot_text_add(&hint, "put the first call's event in the second call's wait list");
    if (earlier->queue != later->queue)
        ot_text_printf(&hint, ", and flush queue %u", earlier->queue);
    if (ot_layer.repairs) {
        json_object_set_new(object, "repaired", json_boolean(conflict->is_repaired));
        ot_text_add(&message, conflict->is_repaired
                                  ? "\nrepaired: the second call waited for the first"
                                  : "\nnot repaired: the race showed only after both were queued");
    }
    *count = send_finding(object, &message, &hint);
}

void ot_report_unflushed(struct party awaited, struct party waiting)
{
    uint64_t **count = enter(UNFLUSHED_WAIT, &awaited, &waiting, 0, false);
    if (!count)
        return;
    json_t *object = begin_finding(UNFLUSHED_WAIT);
    struct text message = {0}, hint = {0};
    json_object_set_new(object, "buffer", json_null());
    ot_text_printf(&message,
                   "the host blocks on a wait for queue %u, which was not flushed: some drivers "
                   "hang here\nthe event of ",
                   awaited.queue);
    describe_call(object, "other_", &awaited, &message);
    ot_text_add(&message, "\nis awaited by ");
    describe_call(object, "", &waiting, &message);
    ot_text_printf(&hint, "call clFlush on queue %u after the first call", awaited.queue);
    *count = send_finding(object, &message, &hint);
}
