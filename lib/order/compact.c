/* Entries with the same axes differ only in the range [first, first + run) that those axes repeat,
 * so whether several cover one, and what their union is, are questions about intervals. */
#include "order/compact.h"

#include "core/arithmetic.h"

#include <stdlib.h>

enum { BLURRED_GROUP = 8 };

/* How entries of one site and op are folded into one, from the harmless to the last resort. */
enum fold {
    FOLD_SAME_EPOCH, /* touching ranges that no clock can tell apart */
    FOLD_TOUCHING,   /* the bytes stay exact, but all take the latest tick */
    FOLD_NEIGHBOURS, /* the gaps between them count as touched too */
};

struct selection {
    ARRAY(struct entry *) entries;
    uint64_t through_serial;
    bool needs_epoch;
};

static bool select_entry(struct entry *entry, void *context)
{
    struct selection *selection = context;
    entry->redundant = false;
    if (entry->serial > selection->through_serial || (selection->needs_epoch && !entry->epoch))
        return true;
    return ARRAY_PUSH(selection->entries, entry);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static const struct entry *entry_in(const void *slot)
{
    return *(struct entry *const *)slot;
}

static int compare_axes(const struct entry *a, const struct entry *b)
{
    if (a->rank != b->rank || a->rank == 0)
        return COMPARE(a->rank, b->rank);
    return memcmp(a->axes, b->axes, a->rank * sizeof *a->axes);
}

static int compare_callers(const struct entry *a, const struct entry *b)
{
    return a->site != b->site ? COMPARE(a->site, b->site) : COMPARE(a->op, b->op);
}

static int by_place(const void *a, const void *b)
{
    int order = compare_axes(entry_in(a), entry_in(b));
    return order ? order : COMPARE(entry_in(a)->first, entry_in(b)->first);
}

static int by_caller_and_place(const void *a, const void *b)
{
    int order = compare_callers(entry_in(a), entry_in(b));
    return order ? order : by_place(a, b);
}

static int by_epoch_caller_and_place(const void *a, const void *b)
{
    int order = COMPARE(entry_in(a)->epoch, entry_in(b)->epoch);
    return order ? order : by_caller_and_place(a, b);
}

static bool select_sorted(const struct entry_tree *tree, struct selection *selection,
                          int (*compare)(const void *, const void *))
{
    if (!ot_entry_tree_visit(tree, select_entry, selection))
        return false;
    if (selection->entries.count > 1)
        qsort((void *)selection->entries.items, selection->entries.count, sizeof(struct entry *),
              compare);
    return true;
}

static int64_t range_end(const struct entry *entry)
{
    return entry->first + entry->run;
}

/* The newest entry is on top. */
struct heap {
    struct entry **items;
    size_t count;
};

static void heap_push(struct heap *heap, struct entry *entry)
{
    size_t at = heap->count++;
    for (; at > 0 && heap->items[(at - 1) / 2]->serial < entry->serial; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = entry;
}

static void heap_pop(struct heap *heap)
{
    struct entry *moved = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * child + 1) {
        if (child + 1 < heap->count && heap->items[child + 1]->serial > heap->items[child]->serial)
            child++;
        if (heap->items[child]->serial < moved->serial)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = moved;
}

/* Sweeps over the ranges, and marks all but those that are the newest at some position. The heap
 * of open ranges takes over the part of the array that the sweep has passed. */
static void mark_overpainted(struct entry **sorted, size_t count)
{
    struct heap open = {sorted, 0};
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = sorted[i];
        bool more = i + 1 < count && compare_axes(entry, sorted[i + 1]) == 0;
        int64_t stop = more ? sorted[i + 1]->first : INT64_MAX;
        entry->redundant = true;
        heap_push(&open, entry);
        for (int64_t position = entry->first; open.count > 0 && position < stop;) {
            struct entry *newest = open.items[0];
            if (range_end(newest) <= position) {
                heap_pop(&open);
            } else {
                newest->redundant = false;
                position = range_end(newest);
            }
        }
    }
}

/* Whatever races with an entry that later ones cover between them races with one of those. */
static bool drop_overpainted(struct entry_tree *tree)
{
    struct selection all = {.through_serial = UINT64_MAX};
    bool selected = select_sorted(tree, &all, by_place);
    if (selected) {
        mark_overpainted(all.entries.items, all.entries.count);
        ot_entry_tree_drop_redundant(tree);
    }
    ARRAY_RELEASE(all.entries);
    return selected;
}

/* Grows the region, which has the axes of `leader`, over the entry's range if that keeps it nested.
 */
static bool extend_range(struct region *region, const struct entry *leader,
                         const struct entry *entry)
{
    if (region->rank != leader->rank || compare_axes(leader, entry) != 0)
        return false;
    int64_t run = region->run;
    region->run = max_i64(run, range_end(entry) - region->offset);
    if (ot_region_is_nested(region))
        return true;
    region->run = run;
    return false;
}

static void extend_span(struct region *region, const struct entry *entry)
{
    int64_t last = max_i64(region_last(region), entry->last);
    region->offset = min_i64(region->offset, entry->first);
    region->run = last - region->offset + 1;
    region->rank = 0;
}

/* Gives how many entries from the first on fold together, and their region. */
static uint32_t take_group(struct entry *const *sorted, uint32_t count, enum fold fold,
                           struct region *region)
{
    const struct entry *leader = sorted[0];
    entry_region(leader, region);
    uint32_t size = 1;
    for (; size < count && compare_callers(leader, sorted[size]) == 0; size++) {
        const struct entry *entry = sorted[size];
        if (fold == FOLD_NEIGHBOURS) {
            if (size == BLURRED_GROUP)
                break;
            if (!extend_range(region, leader, entry))
                extend_span(region, entry);
        } else if ((fold == FOLD_SAME_EPOCH && entry->epoch != leader->epoch) ||
                   entry->first > region->offset + region->run ||
                   !extend_range(region, leader, entry)) {
            break;
        }
    }
    ot_region_merge_axes(region);
    return size;
}

static bool replace_group(struct entry *const *group, uint32_t size, const struct region *region,
                          enum fold fold, struct entry_list *folded)
{
    struct entry *joined = entry_list_extend(folded, region->rank);
    if (!joined)
        return false;
    const struct entry *newest = group[0];
    bool approximate = fold != FOLD_SAME_EPOCH;
    for (uint32_t i = 0; i < size; i++) {
        group[i]->redundant = true;
        approximate = approximate || group[i]->approximate;
        if (group[i]->serial > newest->serial)
            newest = group[i];
    }
    *joined = *newest;
    joined->redundant = false;
    joined->approximate = approximate;
    entry_set_region(joined, region);
    return true;
}

static bool fold_entries(struct entry_tree *tree, enum fold fold, uint64_t through_serial)
{
    bool by_epoch = fold == FOLD_SAME_EPOCH;
    struct selection old = {.through_serial = through_serial, .needs_epoch = by_epoch};
    struct entry_list folded = {0};
    bool ok = select_sorted(tree, &old, by_epoch ? by_epoch_caller_and_place : by_caller_and_place);
    for (uint32_t at = 0; ok && at < old.entries.count;) {
        struct region region;
        uint32_t size = take_group(old.entries.items + at, old.entries.count - at, fold, &region);
        ok = size == 1 || replace_group(old.entries.items + at, size, &region, fold, &folded);
        at += size;
    }
    /* The originals go only once all that stands for them is in. */
    for (const struct entry *entry = entry_at(&folded, 0); ok && entry;
         entry = entry_after(&folded, entry))
        ok = ot_entry_tree_insert(tree, entry);
    if (ok && folded.count > 0)
        ot_entry_tree_drop_redundant(tree);
    entry_list_release(&folded);
    ARRAY_RELEASE(old.entries);
    return ok;
}

bool ot_compact_entries(struct entry_tree *tree)
{
    if (!drop_overpainted(tree) || !fold_entries(tree, FOLD_SAME_EPOCH, UINT64_MAX))
        return false;
    for (enum fold fold = FOLD_TOUCHING; fold <= FOLD_NEIGHBOURS; fold++)
        if (tree->summary.count > HISTORY_EXACT_ENTRIES &&
            !fold_entries(tree, fold, tree->summary.newest_serial - HISTORY_EXACT_ENTRIES / 2))
            return false;
    return true;
}
