#include "trace/families.h"

#include "core/hash_table.h"

#include <pthread.h>

/* A family is found by its hash alone: a clash costs a kernel or a count, never a result. */
enum { FAMILIES = 4096, WAYS = 4 };

struct family {
    uint64_t hash;
    uint64_t first_sizes; /* a hash of its first member's */
    bool varies;
    uint32_t axis_count;
    uint8_t
        *steady; /* for each axis of each view: its size if short and unchanged so far, else 0 */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct family families[FAMILIES / WAYS][WAYS]; /* the latest used of each set comes first */

static uint64_t mixed(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* Such a view needs other loops, whatever its sizes are. */
static bool is_transposed(const struct geometry *geometry)
{
    int64_t outer = INT64_MAX;
    for (int axis = 0; axis < geometry->rank; axis++) {
        if (geometry->strides[axis] > outer)
            return true;
        outer = geometry->strides[axis] ? geometry->strides[axis] : outer;
    }
    return false;
}

static uint64_t hash_node(uint64_t hash, const struct node *node)
{
    hash = mixed(hash, XXH3_64bits(node, offsetof(struct node, call)));
    for (int i = 0; i < node->operand_count; i++)
        hash = mixed(hash, node->operands[i]);
    for (int i = 0; i < node->result_count; i++)
        hash = mixed(hash, ~(uint64_t)node->results[i]);
    return mixed(hash, (uintptr_t)node->callee);
}

static struct family describe(const struct graph *graph)
{
    struct family family = {.hash = mixed(graph->stream_count, graph->is_deterministic)};
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        family.hash = hash_node(family.hash, &graph->nodes.items[i]);
    for (uint32_t i = 0; i < graph->storages.count; i++) {
        const struct graph_storage *storage = &graph->storages.items[i];
        family.hash =
            mixed(family.hash, storage->dtype * 4U + storage->external * 2U + storage->escapes);
        family.first_sizes = mixed(family.first_sizes, storage->anchored);
    }
    for (uint32_t i = 0; i < graph->views.count; i++) {
        const struct graph_view *view = &graph->views.items[i];
        family.hash =
            mixed(family.hash, (uint64_t)view->storage << 8 | (uint64_t)view->geometry.rank << 1 |
                                   is_transposed(&view->geometry));
        family.first_sizes = mixed(family.first_sizes, ot_view_hash(view));
        family.axis_count += (uint32_t)view->geometry.rank;
    }
    for (uint32_t i = 0; i < graph->scalars.count; i++)
        family.hash = mixed(family.hash, graph->scalars.items[i]);
    for (uint32_t i = 0; i < graph->event_escapes.count; i++)
        family.hash = mixed(family.hash, graph->event_escapes.items[i]);
    for (uint32_t i = 0; i < graph->targets.count; i++)
        family.hash = mixed(family.hash, (uintptr_t)graph->targets.items[i]);
    return family;
}

/* Gives the sizes that may be literals: the steady ones, and the products of those side by side,
 * since such axes may run as one loop. */
static uint64_t compare_sizes(struct family *family, const struct graph *graph, bool is_first,
                              uint64_t free_sizes)
{
    uint8_t *steady = family->steady;
    uint64_t literals = 0;
    for (uint32_t i = 0; i < graph->views.count; i++) {
        const struct geometry *geometry = &graph->views.items[i].geometry;
        for (int axis = 0; axis < geometry->rank; axis++) {
            int64_t size = geometry->shape[axis];
            if (size > LONGEST_LITERAL || (!is_first && steady[axis] != size))
                steady[axis] = 0;
            else if (is_first)
                steady[axis] = (uint8_t)size;
            int64_t product = 1;
            for (int outer = axis; outer >= 0 && product; outer--) {
                product *= is_first && free_sizes & size_bit(steady[outer]) ? 0 : steady[outer];
                literals |= size_bit(product);
            }
        }
        steady += geometry->rank;
    }
    return literals;
}

/* Moves the family to the front of its set; a new one takes the place of the oldest. */
static struct family *find(const struct family *wanted, bool *is_new)
{
    struct family *set = families[wanted->hash % (FAMILIES / WAYS)];
    int way = 0;
    while (way + 1 < WAYS && set[way].hash != wanted->hash)
        way++;
    struct family found = set[way];
    *is_new = found.hash != wanted->hash || found.axis_count != wanted->axis_count || !found.steady;
    if (*is_new) {
        ot_free(found.steady);
        found = *wanted;
        found.steady = ot_try_alloc((size_t)wanted->axis_count + 1);
    }
    for (; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = found;
    return set;
}

bool ot_join_family(struct graph *graph, const struct key_hints *hints)
{
    struct family wanted = describe(graph);
    bool is_new;
    pthread_mutex_lock(&lock);
    struct family *family = find(&wanted, &is_new);
    bool was_covered = family->varies;
    family->varies |= hints->has_free_sizes || family->first_sizes != wanted.first_sizes;
    uint64_t literals =
        family->steady ? compare_sizes(family, graph, is_new, hints->free_sizes) : 0;
    graph->varies = family->varies;
    pthread_mutex_unlock(&lock);
    if (graph->varies)
        graph->literal_sizes = literals;
    return was_covered;
}
