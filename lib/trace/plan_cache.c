#include "trace/plan_cache.h"

#include "core/counter.h"
#include "core/hash_table.h"
#include "core/settings.h"
#include "passes/passes.h"
#include "runtime/kernel_cache.h"

#include <string.h>

enum { MOST_PLANS = 4096, MOST_BYTES = 128 << 20 };

struct entry {
    struct plan *plan;
    size_t bytes;
    struct entry *prev, *next;
    UT_hash_handle hh;
    uint64_t words[];
};

static struct entry *table;
static struct entry *by_use; /* the least recently used comes first */
static size_t total_bytes;

static void free_entry(struct entry *entry)
{
    if (entry->plan)
        ot_unload_kernels(entry->plan);
    ot_plan_free(entry->plan);
    ot_free(entry);
}

static void make_room(size_t bytes)
{
    while (table && by_use &&
           (HASH_COUNT(table) >= MOST_PLANS || total_bytes + bytes > MOST_BYTES)) {
        struct entry *oldest = by_use;
        DL_DELETE(by_use, oldest);
        HASH_DEL(table, oldest);
        total_bytes -= oldest->bytes;
        free_entry(oldest);
    }
}

static void log_plan(const struct plan *plan, const char *trace_name)
{
    if (trace_name && log_enabled(LOG_TRACES))
        ot_log("the trace '%s' is new: %u launches of %u kernels", trace_name, plan->launches.count,
               plan->kernels.count);
    if (!log_enabled(LOG_PLANS))
        return;
    struct text text = {0};
    ot_plan_print(plan, NULL, &text);
    ot_log("the plan for %s '%s':\n%s", trace_name ? "the trace" : "the call",
           trace_name ? trace_name : ot_call.op, ot_text_string(&text));
    ot_text_release(&text);
}

static struct entry *add_entry(const struct graph_key *key, unsigned key_bytes,
                               const char *trace_name)
{
    struct entry *entry = ot_alloc_zeroed(1, sizeof *entry + key_bytes);
    if (!entry)
        return NULL;
    memcpy(entry->words, key->words.items, key_bytes);
    entry->plan = ot_compile(key, &ot_runtime.device->target);
    if (entry->plan)
        log_plan(entry->plan, trace_name);
    if (entry->plan && ot_load_kernels(entry->plan)) {
        entry->bytes = key_bytes + ot_plan_bytes(entry->plan);
        make_room(entry->bytes);
        HASH_ADD_KEYPTR(hh, table, entry->words, key_bytes, entry);
    }
    if (!entry->hh.tbl) {
        free_entry(entry);
        return NULL;
    }
    total_bytes += entry->bytes;
    return entry;
}

const struct plan *ot_plan_for(const struct graph_key *key, const char *trace_name)
{
    if (key->words.count > UINT32_MAX / sizeof *key->words.items) {
        ot_fail(FAIL_LIMIT, "the trace passes the limit of 4 GiB for its description");
        return NULL;
    }
    unsigned key_bytes = key->words.count * (unsigned)sizeof *key->words.items;
    struct entry *entry;
    HASH_FIND(hh, table, key->words.items, key_bytes, entry);
    if (trace_name)
        counter_add(entry ? COUNTER_CACHE_HITS : COUNTER_TRACES, 1);
    if (entry)
        DL_DELETE(by_use, entry);
    else
        entry = add_entry(key, key_bytes, trace_name);
    if (!entry)
        return NULL;
    DL_APPEND(by_use, entry);
    return entry->plan;
}
