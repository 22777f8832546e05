#include "trace/plan_cache.h"

#include "cache/kernel_cache.h"
#include "core/counter.h"
#include "core/hash_table.h"
#include "core/settings.h"
#include "trace/families.h"

#include <string.h>

enum { MAX_PLANS = 4096, MAX_BYTES = 128 << 20, PLANS_AT_HAND = 256 };
enum { PLACES_AT_HAND = 2 * PLANS_AT_HAND };

struct entry {
    struct plan *plan;      /* null while a thread compiles it */
    atomic_uint references; /* the table's, and those of threads */
    atomic_bool was_used;   /* since it last came up for eviction */
    atomic_bool is_evicted;
    size_t bytes;
    unsigned key_bytes;
    struct entry *prev, *next;
    UT_hash_handle hh;
    uint64_t words[];
};

struct lookup {
    const struct graph_key *key;
    unsigned key_bytes, hash;
    const struct bindings *bindings;
    const char *trace_name;
    bool is_repeated; /* it has used up a provisional plan */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t compiled = PTHREAD_COND_INITIALIZER;
static struct entry *table;
static struct entry *by_age; /* the compiled ones; the next to come up for eviction is first */
static size_t total_bytes;
static atomic_uint evictions;

/* The first half is found by the key's hash, and the second by the place of the first call. Each
 * holds a reference. */
static _Thread_local struct entry **at_hand;
static _Thread_local unsigned evictions_seen;

static void release_entry(struct entry *entry)
{
    if (!entry || atomic_fetch_sub(&entry->references, 1) > 1)
        return;
    ot_plan_release(entry->plan);
    ot_free(entry);
}

static void put_down(bool evicted_only)
{
    for (int i = 0; at_hand && i < PLACES_AT_HAND; i++) {
        if (!at_hand[i] || (evicted_only && !at_hand[i]->is_evicted))
            continue;
        release_entry(at_hand[i]);
        at_hand[i] = NULL;
    }
}

static void put_down_evicted(void)
{
    unsigned now = evictions;
    if (now != evictions_seen)
        put_down(true);
    evictions_seen = now;
}

void ot_plan_cache_leave_thread(void)
{
    put_down(false);
    ot_free((void *)at_hand);
    at_hand = NULL;
}

/* It has left the list already. The table's reference is now the caller's. */
static void evict(struct entry *entry)
{
    HASH_DEL(table, entry);
    total_bytes -= entry->bytes;
    entry->is_evicted = true;
    evictions++;
}

/* Gives the evicted entries, which are to be released without the lock. */
static struct entry *make_room(size_t bytes)
{
    struct entry *evicted = NULL;
    int spared = 0;
    while (table && by_age && (HASH_COUNT(table) > MAX_PLANS || total_bytes + bytes > MAX_BYTES)) {
        struct entry *oldest = by_age;
        DL_DELETE(by_age, oldest);
        if (atomic_exchange(&oldest->was_used, false) && spared++ < MAX_PLANS) {
            DL_APPEND(by_age, oldest);
            continue;
        }
        evict(oldest);
        LL_PREPEND(evicted, oldest);
    }
    return evicted;
}

static void log_plan(const struct plan *plan, const struct lookup *lookup)
{
    const char *trace_name = lookup->trace_name;
    if (trace_name && log_enabled(LOG_TRACES))
        ot_log("the trace '%s' %s: %u launches of %u kernels", trace_name,
               plan->origin ? "has new sizes" : "is new", plan->launches.count,
               plan->kernels.count);
    if (!log_enabled(LOG_PLANS))
        return;
    struct text text = {0};
    ot_plan_print(plan, NULL, lookup->bindings->calls.items, &text);
    ot_log("the plan for %s '%s':\n%s", trace_name ? "the trace" : "the call",
           trace_name ? trace_name : ot_call.op, ot_text_string(&text));
    ot_text_release(&text);
}

static void count_lookup(const struct lookup *lookup, bool is_hit)
{
    if (lookup->trace_name)
        counter_add(
            is_hit && !lookup->key->hints.is_recompiled ? COUNTER_CACHE_HITS : COUNTER_TRACES, 1);
}

static struct plan *make_plan(const struct lookup *lookup)
{
    const struct bindings *bindings = lookup->bindings;
    for (uint32_t i = 0; i < bindings->streams.count; i++)
        if (!runtime_ready(bindings->streams.items[i]->runtime))
            return NULL;
    struct plan_request request = {lookup->key, bindings, .is_traced = lookup->trace_name,
                                   .is_repeated = lookup->is_repeated};
    struct plan *plan = ot_plan_in_family(&request);
    count_lookup(lookup, !request.plans_made);
    if (lookup->trace_name)
        counter_add(COUNTER_PLANS, request.plans_made);
    if (plan && request.plans_made)
        log_plan(plan, lookup);
    return plan;
}

/* The entry is in the table, so other threads that want the same plan wait for this one. */
static bool fill_entry(struct entry *entry, const struct lookup *lookup)
{
    struct plan *plan = make_plan(lookup);
    struct entry *evicted = NULL, *next;
    entry->bytes = plan ? lookup->key_bytes + ot_plan_bytes(plan) : 0;
    pthread_mutex_lock(&lock);
    if (plan) {
        evicted = make_room(entry->bytes);
        total_bytes += entry->bytes;
        DL_APPEND(by_age, entry);
    } else {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds the entry */
        HASH_DEL(table, entry);
    }
    entry->plan = plan;
    pthread_cond_broadcast(&compiled);
    pthread_mutex_unlock(&lock);
    for (; evicted; evicted = next) {
        next = evicted->next;
        release_entry(evicted);
    }
    return plan;
}

static struct entry *add_empty_entry(const struct lookup *lookup)
{
    struct entry *entry = ot_alloc(sizeof *entry + lookup->key_bytes);
    if (!entry)
        return NULL;
    *entry = (struct entry){.references = 1, .key_bytes = lookup->key_bytes};
    memcpy(entry->words, lookup->key->words.items, lookup->key_bytes);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, table, entry->words, lookup->key_bytes, lookup->hash, entry);
    if (entry->hh.tbl)
        return entry;
    ot_free(entry);
    return NULL;
}

/* The caller gets a reference. */
static struct entry *find_or_compile(const struct lookup *lookup)
{
    struct entry *entry;
    pthread_mutex_lock(&lock);
    for (;;) {
        HASH_FIND_BYHASHVALUE(hh, table, lookup->key->words.items, lookup->key_bytes, lookup->hash,
                              entry);
        if (!entry || entry->plan)
            break;
        pthread_cond_wait(&compiled, &lock);
    }
    bool is_hit = entry;
    if (is_hit)
        entry->was_used = true;
    else
        entry = add_empty_entry(lookup);
    if (entry)
        entry->references++;
    pthread_mutex_unlock(&lock);
    if (is_hit)
        count_lookup(lookup, true);
    if (is_hit || !entry)
        return entry;
    if (fill_entry(entry, lookup)) {
        put_down_evicted();
        return entry;
    }
    ot_free(entry);
    return NULL;
}

static bool is_entry_for(const struct entry *entry, const struct lookup *lookup)
{
    return entry && entry->key_bytes == lookup->key_bytes && !entry->is_evicted &&
           memcmp(entry->words, lookup->key->words.items, lookup->key_bytes) == 0;
}

static void put_at_hand(struct entry **place, struct entry *entry)
{
    release_entry(*place);
    *place = entry;
}

/* A provisional plan that is used up leaves the cache, so that its key misses. */
static bool is_usable(struct entry *entry, struct lookup *lookup)
{
    if (!is_entry_for(entry, lookup))
        return false;
    if (!plan_is_used_up(entry->plan))
        return true;
    pthread_mutex_lock(&lock);
    bool evicts = !entry->is_evicted;
    if (evicts) {
        DL_DELETE(by_age, entry);
        evict(entry);
    }
    pthread_mutex_unlock(&lock);
    release_entry(evicts ? entry : NULL);
    lookup->is_repeated = true;
    return false;
}

static struct plan *count_hit(struct entry *entry, const struct lookup *lookup)
{
    if (!entry->was_used)
        entry->was_used = true;
    count_lookup(lookup, true);
    return entry->plan;
}

static struct plan *find_by_hash(struct lookup *lookup, struct entry **guess)
{
    HASH_VALUE(lookup->key->words.items, lookup->key_bytes, lookup->hash);
    struct entry **place = &at_hand[lookup->hash % PLANS_AT_HAND], *entry = *place;
    if (is_usable(entry, lookup))
        count_hit(entry, lookup);
    else if ((entry = find_or_compile(lookup)))
        put_at_hand(place, entry);
    else
        return NULL;
    entry->references++;
    put_at_hand(guess, entry);
    return entry->plan;
}

struct plan *ot_plan_for(const struct graph_key *key, const struct bindings *bindings,
                         const char *trace_name)
{
    if (key->words.count > UINT32_MAX / sizeof *key->words.items) {
        ot_fail(FAIL_LIMIT, "the trace passes the limit of 4 GiB for its description");
        return NULL;
    }
    if (!at_hand &&
        !(at_hand = (struct entry **)ot_alloc_zeroed(PLACES_AT_HAND, sizeof(struct entry *))))
        return NULL;
    struct lookup lookup = {key, key->words.count * (unsigned)sizeof *key->words.items,
                            .bindings = bindings, .trace_name = trace_name};
    /* Calls from one place mostly repeat themselves, and comparing costs far less than hashing. */
    uint64_t place = bindings->calls.items[0].site + lookup.key_bytes;
    struct entry **guess =
        &at_hand[PLANS_AT_HAND + (place * UINT64_C(0x9e3779b97f4a7c15) >> 32) % PLANS_AT_HAND];
    return is_usable(*guess, &lookup) ? count_hit(*guess, &lookup) : find_by_hash(&lookup, guess);
}
