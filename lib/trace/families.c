#include "trace/families.h"

#include "cache/kernel_cache.h"
#include "cache/timer.h"
#include "core/settings.h"
#include "graph/symbols.h"
#include "passes/passes.h"
#include "plan/instance.h"
#include "runtime/replay.h"

enum { MAX_FAMILIES = 2048, MAX_BYTES = 64 << 20, MAX_RANGES = 32 };

/* A loop may wait for the compiler at its first sizes. Among its first few, a large size that is
 * far from the first is taken for other work, and not for a step of a loop. */
enum { FIRST_SIZES = 4, FEW_SIZES = 16 };
int ot_provisional_runs = 1024;

/* Work counts elements, and not seconds, so that every run decides alike. The last two are for each
 * compute unit. They take about a tenth of a second, and ten seconds. */
#define LARGE_WORK (INT64_C(1) << 20)
#define WORK_WORTH_A_BUILD (INT64_C(1) << 24)
#define REPEATED_WORK (INT64_C(1) << 28)
#define WORK_WORTH_A_WAIT (INT64_C(1) << 35)

/* A general plan's loops suit extents of at least this, since most that vary grow. If its ops are
 * short even so, it runs them in few launches on few threads. A second one, planned for ops with
 * the typical number of elements, then serves those that are long. */
enum { TYPICAL_EXTENT = 128, LONG_OP = 1 << 17, TYPICAL_LONG_OP = 1 << 19 };

enum range_kind { GENERAL, GENERAL_AND_LONG, NEAR };

struct range {
    struct plan *plan;
    enum range_kind kind;
    bool is_loaded;
    int64_t work; /* that the general plan has done in its place */
    size_t bytes;
    struct range *next;
};

struct family {
    uint64_t hash;
    unsigned references; /* these and the links are guarded by the table's lock */
    size_t bytes;
    struct family *prev, *next;
    UT_hash_handle hh;

    pthread_mutex_t lock;
    struct symbols symbols;
    struct range *ranges; /* the oldest first */
    int64_t size_count;
    bool has_planned_long;
    int64_t work; /* done outside every range since the last was planned */
};

struct search {
    struct family *family;
    struct plan_request *request;
    int64_t symbols[MAX_SYMBOLS];
    ARRAY(int64_t) values;       /* of the range that was evaluated last */
    const struct range *holding; /* that range, if it holds */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct family *table, *by_age;
static size_t total_bytes;

static struct runtime *first_runtime(const struct plan_request *request)
{
    return request->bindings->streams.items[0]->runtime;
}

/* Takes the graph, which is whole only if `is_decoded`. */
static struct plan *compile(struct plan_request *request, struct graph *graph, bool is_decoded,
                            bool may_tune)
{
    struct timer timer = ot_timer(request->bindings);
    struct plan *plan =
        is_decoded ? ot_compile_graph(graph, &first_runtime(request)->device->target,
                                      may_tune && ot_settings()->tune ? &timer.tuner : NULL)
                   : NULL;
    ot_graph_release(graph);
    request->plans_made++;
    if (plan)
        plan->references = 1;
    return plan;
}

static struct plan *plan_in_constants(struct plan_request *request)
{
    struct graph graph;
    struct plan *plan = compile(request, &graph, ot_key_decode(request->key, NULL, &graph), true);
    if (!plan || ot_load_kernels(plan, request->bindings))
        return plan;
    ot_plan_release(plan);
    return NULL;
}

static void drop_oldest_range(struct family *family)
{
    struct range *oldest = family->ranges;
    family->ranges = oldest->next;
    ot_plan_release(oldest->plan);
    ot_free(oldest);
}

static bool holds(struct search *search, const struct range *range)
{
    const struct size_table *sizes = range->plan->sizes;
    bool does = search->holding == range ||
                (ARRAY_RESERVE(search->values, sizes->expressions.count) &&
                 ot_size_table_evaluate(sizes, search->symbols, search->values.items));
    search->holding = does ? range : NULL;
    return does;
}

static struct range *find_range(struct search *search, enum range_kind kind)
{
    struct range *range = search->family->ranges;
    while (range && !(range->kind == kind && holds(search, range)))
        range = range->next;
    return range;
}

/* Null with no error if the expressions have grown too large, or if they hide that two views are
 * the same, so that no kernel can be made. */
static struct range *add_range(struct search *search, enum range_kind kind, int64_t typical,
                               bool may_tune)
{
    struct family *family = search->family;
    struct range *range = ot_failed() ? NULL : ot_alloc_zeroed(1, sizeof *range);
    if (!range)
        return NULL;
    struct graph graph;
    bool is_decoded =
        ot_symbols_decode(&family->symbols, search->request->key, search->symbols, typical, &graph);
    *range = (struct range){compile(search->request, &graph, is_decoded, may_tune), kind,
                            .work = family->work};
    if (!range->plan || !holds(search, range)) {
        ot_take_error(FAIL_INTERNAL);
        ot_plan_release(range->plan);
        ot_free(range);
        return NULL;
    }
    range->bytes = ot_plan_bytes(range->plan);
    family->work = 0;
    LL_APPEND(family->ranges, range);
    return range;
}

static bool load(const struct search *search, struct range *range)
{
    range->is_loaded = range->is_loaded || ot_load_kernels(range->plan, search->request->bindings);
    return range->is_loaded;
}

static struct plan *instantiate(struct search *search, struct range *range)
{
    struct plan *instance = load(search, range) && holds(search, range)
                                ? ot_plan_instantiate(range->plan, search->values.items)
                                : NULL;
    if (!instance)
        return NULL;
    plan_retain(range->plan);
    if (!range->plan->replay || ot_replay_prepare(instance, first_runtime(search->request)))
        return instance;
    ot_plan_release(instance);
    return NULL;
}

/* Whether this may be the last of a loop's first calls. One that starts from nothing has spent two
 * of them on lengths of 0 and 1, which belong to other families. */
static bool ends_first_calls(const struct search *search)
{
    const struct family *family = search->family;
    bool is_tiny = false;
    for (uint32_t i = 0; i < family->symbols.list.count; i++)
        is_tiny |= family->symbols.list.items[i].low == 2 && search->symbols[i] == 3;
    return family->size_count >= FIRST_SIZES - 1 - is_tiny;
}

static bool can_build_ahead(const struct plan_request *request)
{
    const struct bindings *bindings = request->bindings;
    for (uint32_t i = 1; i < bindings->streams.count; i++)
        if (bindings->streams.items[i]->runtime != first_runtime(request))
            return false;
    return !first_runtime(request)->device->target.builds_alone;
}

/* A range whose results have the general plan's bits takes over once its kernels are built. One
 * that adds in another order takes over after a set amount of work, and the caller waits if it
 * must. */
static struct plan *choose_plan(struct search *search, struct range *general)
{
    struct family *family = search->family;
    const struct plan_request *request = search->request;
    int64_t units = first_runtime(request)->device->target.compute_units;
    int64_t work =
        1 + min_i64(size_value(general->plan->work, search->values.items), WORK_WORTH_A_WAIT);
    bool is_other_work = family->size_count <= FEW_SIZES && work >= LARGE_WORK &&
                         ot_symbols_have_jumped(&family->symbols, request->key);
    bool is_early = is_other_work && family->size_count <= FIRST_SIZES;
    bool builds_ahead = can_build_ahead(request);

    struct range *range = find_range(search, NEAR);
    int64_t done = *(range ? &range->work : &family->work) += work;
    bool is_wanted = is_early || request->is_repeated || done >= WORK_WORTH_A_WAIT * units;
    if (!range && (is_wanted || (builds_ahead && done >= WORK_WORTH_A_BUILD)))
        range = add_range(search, NEAR, 0, is_early || request->is_repeated);
    bool has_same_bits = range && range->plan->order_of_sums == general->plan->order_of_sums;
    bool may_serve = range && (has_same_bits || is_early || !request->key->is_deterministic);
    bool serves = may_serve && (is_early || is_wanted || range->is_loaded);
    if (may_serve && builds_ahead && !is_early && !range->is_loaded) {
        bool is_built = ot_build_ahead(range->plan, first_runtime(request));
        serves = has_same_bits ? is_built : serves;
    }
    serves |= range && range->is_loaded;
    if (ot_failed() || (ends_first_calls(search) && !load(search, general)))
        return NULL;

    struct plan *plan = instantiate(search, serves ? range : general);
    if (plan && !serves && (may_serve || !request->is_repeated)) {
        plan->is_provisional = true;
        plan->runs_left =
            is_other_work ? 0 : (int)min_i64(ot_provisional_runs, REPEATED_WORK * units / work);
    }
    return plan;
}

static int64_t typical_long_extent(const struct plan *general)
{
    int64_t extent = TYPICAL_EXTENT;
    uint32_t degree = size_expression_of(size_expression_of(general->work)->left)->degree;
    for (int64_t elements = 1 + size_hint(general->work) / general->varying_ops;
         elements < TYPICAL_LONG_OP; elements <<= min_i64(degree, 16))
        extent *= 2;
    return extent;
}

/* Both general plans are built by the end of a loop's first sizes. */
static struct range *find_general(struct search *search)
{
    struct family *family = search->family;
    struct range *general = find_range(search, GENERAL);
    general = general ? general : add_range(search, GENERAL, TYPICAL_EXTENT, false);
    const struct plan *plan = general ? general->plan : NULL;
    if (!plan || size_is_constant(plan->work) ||
        size_hint(plan->work) / plan->varying_ops >= LONG_OP)
        return general;
    bool is_long = size_value(plan->work, search->values.items) / plan->varying_ops >= LONG_OP;
    bool is_due = !family->has_planned_long && ends_first_calls(search);
    if (!is_long && !is_due)
        return general;
    family->has_planned_long |= is_due;
    struct range *for_long = find_range(search, GENERAL_AND_LONG);
    for_long =
        for_long ? for_long : add_range(search, GENERAL_AND_LONG, typical_long_extent(plan), false);
    if (for_long && is_due && !(load(search, general) && load(search, for_long)))
        return NULL;
    general = for_long && is_long ? for_long : general;
    return holds(search, general) ? general : NULL;
}

/* Null with no error where the key is to be planned in constants. A single op's kernel takes its
 * sizes as arguments anyway, so it is planned in symbols only once they seem to creep. */
static struct plan *plan_in_symbols(struct search *search)
{
    struct family *family = search->family;
    struct symbols *symbols = &family->symbols;
    const struct graph_key *key = search->request->key;
    family->size_count += !search->request->is_repeated;
    if (!ot_symbols_match(symbols, key, search->symbols)) {
        while (family->ranges)
            drop_oldest_range(family);
        family->has_planned_long = false;
        if (!ot_symbols_learn(symbols, key) || !ot_symbols_match(symbols, key, search->symbols))
            return NULL;
    }
    if (!symbols->list.count ||
        (!search->request->is_traced && !family->ranges &&
         (!ends_first_calls(search) || ot_symbols_have_jumped(symbols, key))))
        return NULL;
    int count;
    struct range *general;
    LL_COUNT(family->ranges, general, count);
    while (count-- > MAX_RANGES)
        drop_oldest_range(family);
    general = find_general(search);
    return general ? choose_plan(search, general) : NULL;
}

static size_t bytes_of(const struct family *family)
{
    const struct symbols *symbols = &family->symbols;
    size_t bytes = sizeof *family + symbols->varying.capacity * sizeof *symbols->varying.items +
                   symbols->word_count * (1 + sizeof(uint64_t) * (size_t)symbols->sample_count);
    for (const struct range *range = family->ranges; range; range = range->next)
        bytes += range->bytes;
    return bytes;
}

static struct family *take_family(uint64_t hash)
{
    struct family *family;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, table, &hash, sizeof hash, family);
    if (family) {
        DL_DELETE(by_age, family);
    } else if ((family = ot_alloc(sizeof *family))) {
        *family = (struct family){hash, .lock = PTHREAD_MUTEX_INITIALIZER};
        HASH_ADD(hh, table, hash, sizeof hash, family);
    }
    if (family && family->hh.tbl) {
        family->references++;
        DL_APPEND(by_age, family);
    } else {
        ot_free(family);
        family = NULL;
    }
    pthread_mutex_unlock(&lock);
    return family;
}

static void free_family(struct family *family)
{
    while (family->ranges)
        drop_oldest_range(family);
    ot_symbols_release(&family->symbols);
    pthread_mutex_destroy(&family->lock);
    ot_free(family);
}

static void put_family_back(struct family *family, size_t bytes)
{
    struct family *evicted = NULL, *next;
    pthread_mutex_lock(&lock);
    total_bytes += bytes - family->bytes;
    family->bytes = bytes;
    family->references--;
    while (table && by_age != family && !by_age->references &&
           (HASH_COUNT(table) > MAX_FAMILIES || total_bytes > MAX_BYTES)) {
        struct family *oldest = by_age;
        DL_DELETE(by_age, oldest);
        HASH_DEL(table, oldest);
        total_bytes -= oldest->bytes;
        LL_PREPEND(evicted, oldest);
    }
    pthread_mutex_unlock(&lock);
    LL_FOREACH_SAFE (evicted, family, next)
        free_family(family);
}

/* A single op is called all over a program, so each place has a family of its own. */
struct plan *ot_plan_in_family(struct plan_request *request)
{
    uint64_t place = request->is_traced ? 0 : request->bindings->calls.items[0].site;
    struct search search;
    search.family =
        take_family(ot_structure_hash(request->key) + place * UINT64_C(0x9e3779b97f4a7c15));
    if (!search.family)
        return NULL;
    search.request = request;
    search.holding = NULL;
    memset(&search.values, 0, sizeof search.values);
    pthread_mutex_lock(&search.family->lock);
    struct plan *plan = plan_in_symbols(&search);
    size_t bytes = bytes_of(search.family);
    pthread_mutex_unlock(&search.family->lock);
    put_family_back(search.family, bytes);
    ARRAY_RELEASE(search.values);
    return plan || ot_failed() ? plan : plan_in_constants(request);
}
