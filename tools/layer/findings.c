/* Words each finding once, sends it to the command, and counts its repeats. */
#include "command.h"

#include "channel.h"
#include "check/suppression.h"
#include "core/hash_table.h"
#include "core/index_map.h"
#include "core/json_text.h"

#include <inttypes.h>

/* Each finding keeps a page mapped, for its count. Suppressed ones have a limit of their own. */
enum { MAX_OF_A_KIND = 1000 };

static const struct {
    const char *assumed, *remedy;
} assumptions[] = {
    [ASSUMES_BYTES] =
        {"touches these bytes, which depend on data or on code that could not be analysed",
         "if the calls touch different bytes, pass sub-buffers"},
    [ASSUMES_WRITE] = {"writes its argument, which is not const, and every byte of it",
                       "if the kernel only reads it, declare it const or make the buffer "
                       "CL_MEM_READ_ONLY; if the calls touch different bytes, pass sub-buffers"},
    [ASSUMES_UNTOLD] = {"writes all of its argument, whose qualifiers the driver does not tell",
                        "if the kernel only reads it, make the buffer CL_MEM_READ_ONLY or build "
                        "the program from source"},
    [ASSUMES_SAME_TURN] = {"touches these bytes, whatever the other does to the atomic variable "
                           "that they share",
                           "if that variable gives each call bytes of its own, suppress this"},
    [ASSUMES_LAYOUT] = {"touches all of an image whose layout is not known",
                        "if the calls touch different pixels, suppress this"},
    [ASSUMES_HOST_READ] = {"ends a mapping that the host was still reading",
                           "OpenCL wants the unmap to finish before a write starts"},
    [ASSUMES_NO_ORDER] = {"is not ordered by something that the layer cannot see",
                          "if the cause in the note orders them, suppress this"},
    [ASSUMES_FOLDED] = {"touches these bytes, as its many old accesses were folded together",
                        "a clFinish now and then keeps the check exact"},
};

static const struct {
    const char *name, *host_verb, *detail, *hint;
} causes[] = {
    [CAUSE_NO_WAIT] = {"no_wait",
                       .hint = "put the first call's event in the second call's wait list"},
    [CAUSE_STILL_MAPPED] =
        {"still_mapped", .detail = "the bytes are still mapped when the second call uses them",
         .hint = "call clEnqueueUnmapMemObject first, and make the second call follow it"},
    [CAUSE_HOST_USE] = {"host_use", .detail = "the host has not seen the command finish",
                        .hint = "wait for the command's event before the host uses this memory"},
    [CAUSE_HOST_FREE] = {"host_free", "freed", "the host has not seen the command finish",
                         "wait for the command's event before the memory is freed"},
    [CAUSE_HOST_CHANGE] =
        {"host_change", "changed or unmapped", "the host had not seen the command finish",
         "leave this memory as it is until a wait for the command's event has returned"},
    [CAUSE_HOST_RETURN] = {"host_return", "given up",
                           "the memory was on the stack of a function that returned before the "
                           "host saw the command finish",
                           "wait for the command's event before that function returns"},
};

/* A pair of calls that has been reported. */
struct known {
    uint64_t *count;
    uint64_t serial;
    bool is_suppressed;
};

struct draft {
    struct finding finding;
    struct text message, hint;
};

static struct index_map known_of_key;
static ARRAY(struct known) known_pairs;

/* Counts a repeat, or makes room for a new finding. Null if the layer has stopped. */
static struct known *enter(uint64_t variety, const struct party *earlier, const struct party *later,
                           uint64_t serial, bool *is_new)
{
    if (ot_layer.has_stopped || ot_failed())
        return NULL;
    const uint64_t key[] = {variety,     earlier->site, earlier->call,  earlier->argument,
                            later->site, later->call,   later->argument};
    uint32_t *index = index_map_at(&known_of_key, XXH3_64bits(key, sizeof key));
    *is_new = index && *index == NO_INDEX;
    if (!index || (*is_new && !ARRAY_PUSH(known_pairs, (struct known){0})))
        return NULL;
    if (*is_new)
        *index = known_pairs.count - 1;
    struct known *known = &known_pairs.items[*index];
    if (known->count && (!serial || known->serial != serial))
        ++*known->count;
    known->serial = serial;
    return known;
}

static bool is_suppressed(const json_t *finding)
{
    static struct text words;
    static bool has_looked;
    if (!has_looked)
        ot_channel_receive(CHANNEL_SUPPRESSIONS, &words);
    has_looked = true;
    const char *at = ot_text_string(&words), *end = at + words.bytes.count;
    while (at < end) {
        struct suppression rule;
        const char **parts[] = {&rule.kind, &rule.patterns[0], &rule.patterns[1]};
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            *parts[i] = at;
            at += at < end ? strlen(at) + 1 : 0;
        }
        if (ot_suppression_matches(&rule, finding))
            return true;
    }
    return false;
}

static void send_draft(struct draft *draft, struct known *known)
{
    static unsigned counts[FINDING_KIND_COUNT][2];
    enum finding_kind kind = draft->finding.kind;
    draft->finding.message = ot_text_string(&draft->message);
    draft->finding.hint = ot_text_string(&draft->hint);
    json_t *object = draft->finding.details ? ot_finding_to_json(&draft->finding) : NULL;
    char *json = object ? json_dumps(object, JSON_COMPACT) : NULL;
    known->is_suppressed = json && is_suppressed(object);
    unsigned count = ++counts[kind][known->is_suppressed];
    if (!json)
        ot_fail(FAIL_HOST_MEMORY, "the host has no room for a finding");
    else if (count <= MAX_OF_A_KIND)
        known->count = ot_channel_send_finding(json);
    else if (count == MAX_OF_A_KIND + 1)
        ot_channel_tell(CHANNEL_NOTE, "only the first %d %sfindings of kind %s are counted",
                        MAX_OF_A_KIND, known->is_suppressed ? "suppressed " : "",
                        ot_finding_kinds[kind].name);
    free(json);
    json_decref(object);
    json_decref(draft->finding.details);
    ot_text_release(&draft->message);
    ot_text_release(&draft->hint);
}

static void set_key(struct draft *draft, const char *prefix, const char *name, json_t *value)
{
    char key[32];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    json_object_set_new(draft->finding.details, key, value);
}

static void describe_frame(const char *before, const json_t *frame, struct text *out)
{
    const char *function = text_in(frame, "function");
    ot_text_printf(out, "%s%s%sat %s", *function ? before : "", function, *function ? " " : "",
                   text_in(frame, "file"));
    if (number_in(frame, "line"))
        ot_text_printf(out, ":%" JSON_INTEGER_FORMAT, number_in(frame, "line"));
}

static void describe_site(struct draft *draft, const char *prefix, call_site site)
{
    json_t *through = NULL, *stack = ot_site_stack(site, &through);
    const json_t *place = json_array_get(stack, 0);
    set_key(draft, prefix, "file", json_string(text_in(place, "file")));
    set_key(draft, prefix, "line", json_integer(number_in(place, "line")));
    set_key(draft, prefix, "caller", json_string(text_in(place, "function")));
    ot_text_add(&draft->message, ", ");
    describe_frame("in ", place, &draft->message);
    if (through) {
        ot_text_add(&draft->message,
                    *text_in(through, "function") ? "\n  through " : "\n  through a library ");
        describe_frame("", through, &draft->message);
        set_key(draft, prefix, "through", through);
    }
    for (size_t depth = 1; depth < json_array_size(stack); depth++) {
        ot_text_add(&draft->message, "\n  called ");
        describe_frame("from ", json_array_get(stack, depth), &draft->message);
    }
    set_key(draft, prefix, "stack", stack);
}

static void describe_call(struct draft *draft, const char *prefix, const struct party *party)
{
    const struct kernel_argument *argument = ot_kernel_argument(party->argument);
    struct text *out = &draft->message;
    set_key(draft, prefix, "function", json_string(ot_calls[party->call].function));
    ot_text_printf(out, "%s%s", party->call == CALL_HOST ? "the " : "",
                   ot_calls[party->call].function);
    if (argument) {
        set_key(draft, prefix, "kernel", ot_json_text(argument->kernel));
        set_key(draft, prefix, "argument", json_integer(argument->index));
        ot_text_printf(out, " of %s", argument->kernel);
        if (argument->index < 0)
            ot_text_add(out, " (a pointer from clSetKernelExecInfo)");
        else
            ot_text_printf(out, " (argument %d%s%s)", argument->index, *argument->name ? ", " : "",
                           argument->name);
    }
    if (party->call != CALL_HOST) {
        set_key(draft, prefix, "queue", json_integer(party->queue));
        ot_text_printf(out, " on queue %u", party->queue);
    }
    if (party->site)
        describe_site(draft, prefix, party->site);
}

static void describe_bytes(struct draft *draft, const struct race *race)
{
    const struct storage *storage = race->storage;
    struct shared_bytes shared = ot_regions_shared(&race->earlier_region, &race->later_region);
    draft->finding.buffer = storage->name;
    set_key(draft, "", "first_byte", json_integer(shared.first));
    set_key(draft, "", "last_byte", json_integer(shared.last));
    set_key(draft, "", "bytes", json_integer(shared.count));
    if (!storage->site) {
        ot_text_printf(&draft->message, "%" PRId64 " byte%s of host memory from 0x%" PRIx64,
                       shared.count, shared.count == 1 ? "" : "s", (uint64_t)shared.first);
        return;
    }
    if (shared.count <= shared.last - shared.first)
        ot_text_printf(&draft->message, "%" PRId64 " of the ", shared.count);
    ot_text_printf(&draft->message, "bytes %" PRId64 " to %" PRId64 " of %s", shared.first,
                   shared.last, storage->name);
}

static void describe_parties(struct draft *draft, const struct race *race)
{
    const char *first = race->earlier.writes ? "written" : "read";
    const char *second = race->later.writes ? "written" : "read";
    if (race->cause == CAUSE_STILL_MAPPED)
        first = race->earlier.writes ? "mapped for writing" : "mapped for reading";
    else if (call_is_map(race->earlier.call) && race->later.call == CALL_HOST)
        first = "mapped";
    if (causes[race->cause].host_verb)
        second = causes[race->cause].host_verb;
    ot_text_printf(&draft->message, "\n%s by ", first);
    describe_call(draft, race->later.site ? "other_" : "", &race->earlier);
    ot_text_printf(&draft->message, "\n%s by ", second);
    describe_call(draft, race->later.site ? "" : "other_", &race->later);
    if (causes[race->cause].detail)
        ot_text_printf(&draft->message, "\n%s", causes[race->cause].detail);
    if (race->storage->site) {
        char where[PLACE_BYTES];
        ot_site_describe(race->storage->site, where);
        ot_text_printf(&draft->message, "\n%s was made at %s%s", race->storage->name, where,
                       race->storage->home ? ", with CL_MEM_USE_HOST_PTR" : "");
    }
}

static void describe_assumptions(struct draft *draft, const struct race *race)
{
    enum assumption first = race->earlier.assumption, second = race->later.assumption;
    if (!is_certain(first))
        ot_text_printf(&draft->message, "\nassumed: %s call %s",
                       first == second ? "each" : "the first", assumptions[first].assumed);
    if (!is_certain(second) && second != first)
        ot_text_printf(&draft->message, "\nassumed: the second call %s",
                       assumptions[second].assumed);
    ot_text_printf(&draft->hint, "%s; otherwise ",
                   assumptions[first > second ? first : second].remedy);
}

static void describe_repair(struct draft *draft, const struct race *race)
{
    const char *text = "not repaired: the race showed only after both were queued";
    if (race->is_repaired)
        text = race->cause == CAUSE_NO_WAIT
                   ? "repaired: the second call waited for the first"
                   : "repaired: the call waited until its command had finished";
    else if (race->cause != CAUSE_NO_WAIT)
        text = "not repaired: no wait could be added";
    set_key(draft, "", "repaired", json_boolean(race->is_repaired));
    ot_text_printf(&draft->message, "\n%s", text);
}

static void send_race(const struct race *race, enum finding_kind kind, struct known *known)
{
    struct draft draft = {.finding = {.kind = kind, .details = json_object()}};
    ot_text_add(&draft.message, kind == FINDING_RACE ? "race on " : "possible race on ");
    describe_bytes(&draft, race);
    describe_parties(&draft, race);
    if (kind != FINDING_RACE)
        describe_assumptions(&draft, race);
    set_key(&draft, "", "cause", json_string(causes[race->cause].name));
    ot_text_add(&draft.hint, causes[race->cause].hint);
    if (race->cause == CAUSE_NO_WAIT && race->earlier.queue != race->later.queue)
        ot_text_printf(&draft.hint, ", and flush queue %u", race->earlier.queue);
    if (ot_layer.repairs)
        describe_repair(&draft, race);
    send_draft(&draft, known);
}

bool ot_report_race(const struct race *race)
{
    bool is_real = is_certain(race->earlier.assumption) && is_certain(race->later.assumption);
    enum finding_kind kind = is_real ? FINDING_RACE : FINDING_POSSIBLE_RACE;
    uint64_t variety = (uint64_t)(race->cause == CAUSE_STILL_MAPPED) << 16 |
                       (uint64_t)race->is_repaired << 8 | kind;
    bool is_new = false;
    struct known *known = enter(variety, &race->earlier, &race->later, race->serial, &is_new);
    if (known && is_new)
        send_race(race, kind, known);
    return known && is_real && !known->is_suppressed;
}

void ot_report_unflushed(struct party awaited, struct party waiting)
{
    bool is_new = false, polls = waiting.call == CALL_HOST;
    struct known *known = enter(FINDING_UNFLUSHED_WAIT, &awaited, &waiting, 0, &is_new);
    if (!known || !is_new)
        return;
    struct draft draft = {.finding = {.kind = FINDING_UNFLUSHED_WAIT, .details = json_object()}};
    ot_text_printf(
        &draft.message,
        "the host %s queue %u, which was not flushed: some drivers hang here\nthe event of ",
        polls ? "polls" : "depends on a wait for", awaited.queue);
    describe_call(&draft, "other_", &awaited);
    ot_text_printf(&draft.message, "\nis %s by ", polls ? "polled" : "awaited");
    describe_call(&draft, "", &waiting);
    ot_text_printf(&draft.hint, "call clFlush on queue %u after the first call", awaited.queue);
    send_draft(&draft, known);
}
