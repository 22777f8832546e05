#include "order/entry_tree.h"

#include "core/arithmetic.h"

enum {
    LEAF_ENTRIES = 8,
    FANOUT = 16,
    /* Subtrees that a drop may open before it finds anything, and more for each find. */
    FIRST_PATIENCE = 32,
    PATIENCE_PER_DROP = 8,
};

static bool is_leaf(const struct entry_tree *tree)
{
    return tree->children.count == 0;
}

static void summarise_entry(struct tree_summary *summary, const struct entry *entry)
{
    struct region region;
    entry_region(entry, &region);
    ot_footprint_of(&summary->box, &region);
    summary->oldest_tick = summary->newest_tick = entry->tick;
    summary->newest_serial = entry->serial;
    summary->highest_first = entry->first;
    summary->lowest_last = entry->last;
    summary->count = 1;
}

static void absorb(struct tree_summary *summary, const struct tree_summary *part)
{
    if (summary->count == 0) {
        *summary = *part;
        return;
    }
    ot_footprint_widen(&summary->box, &part->box);
    if (part->oldest_tick < summary->oldest_tick)
        summary->oldest_tick = part->oldest_tick;
    if (part->newest_serial > summary->newest_serial) {
        summary->newest_serial = part->newest_serial;
        summary->newest_tick = part->newest_tick;
    }
    summary->highest_first = max_i64(summary->highest_first, part->highest_first);
    summary->lowest_last = min_i64(summary->lowest_last, part->lowest_last);
    summary->count += part->count;
}

static void summarise(struct entry_tree *tree)
{
    tree->summary.count = 0;
    for (uint32_t i = 0; i < tree->children.count; i++)
        absorb(&tree->summary, &tree->children.items[i].summary);
    for (const struct entry *entry = entry_at(&tree->entries, 0); entry;
         entry = entry_after(&tree->entries, entry)) {
        struct tree_summary part;
        summarise_entry(&part, entry);
        absorb(&tree->summary, &part);
    }
}

static bool is_full(const struct entry_tree *tree)
{
    return tree->entries.count == LEAF_ENTRIES || tree->children.count == FANOUT;
}

struct keyed_entry {
    const struct entry *entry;
    struct footprint_key key;
};

static void sort_full_leaf(const struct entry_list *entries, struct keyed_entry *sorted)
{
    const struct entry *entry = entry_at(entries, 0);
    for (int count = 0; count < LEAF_ENTRIES; count++, entry = entry_after(entries, entry)) {
        struct tree_summary summary;
        summarise_entry(&summary, entry);
        struct keyed_entry next = {entry, ot_footprint_key(&summary.box)};
        int at = count;
        for (; at > 0 && ot_footprint_key_less(&next.key, &sorted[at - 1].key); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = next;
    }
}

static bool halve_leaf(struct entry_tree *left, struct entry_tree *right)
{
    struct keyed_entry sorted[LEAF_ENTRIES];
    sort_full_leaf(&left->entries, sorted);
    struct entry_list lower = {0};
    for (int i = 0; i < LEAF_ENTRIES; i++) {
        if (!entry_list_append(i < LEAF_ENTRIES / 2 ? &lower : &right->entries, sorted[i].entry)) {
            entry_list_release(&lower);
            entry_list_release(&right->entries);
            return false;
        }
    }
    right->start = sorted[LEAF_ENTRIES / 2].key;
    entry_list_release(&left->entries);
    left->entries = lower;
    return true;
}

static bool halve_branch(struct entry_tree *left, struct entry_tree *right)
{
    if (!ARRAY_RESERVE(right->children, FANOUT / 2))
        return false;
    left->children.count = right->children.count = FANOUT / 2;
    memcpy(right->children.items, left->children.items + FANOUT / 2, FANOUT / 2 * sizeof *left);
    right->start = right->children.items[0].start;
    return true;
}

static bool split_child(struct entry_tree *tree, uint32_t index)
{
    if (!ARRAY_RESERVE(tree->children, 1))
        return false;
    struct entry_tree *left = &tree->children.items[index];
    struct entry_tree right = {0};
    if (!(is_leaf(left) ? halve_leaf(left, &right) : halve_branch(left, &right)))
        return false;
    summarise(left);
    summarise(&right);
    memmove(left + 2, left + 1, (tree->children.count - index - 1) * sizeof *left);
    left[1] = right;
    tree->children.count++;
    return true;
}

static uint32_t child_for(const struct entry_tree *tree, const struct footprint_key *key)
{
    uint32_t low = 0;
    for (uint32_t end = tree->children.count; end - low > 1;) {
        uint32_t middle = (low + end) / 2;
        if (ot_footprint_key_less(key, &tree->children.items[middle].start))
            end = middle;
        else
            low = middle;
    }
    return low;
}

/* Splitting on the way down means that `tree` has room, and that a failure leaves it whole. */
static bool insert_below(struct entry_tree *tree, const struct keyed_entry *added,
                         const struct tree_summary *summary)
{
    if (is_leaf(tree)) {
        if (!entry_list_append(&tree->entries, added->entry))
            return false;
    } else {
        uint32_t index = child_for(tree, &added->key);
        if (is_full(&tree->children.items[index])) {
            if (!split_child(tree, index))
                return false;
            index = child_for(tree, &added->key);
        }
        if (!insert_below(&tree->children.items[index], added, summary))
            return false;
    }
    absorb(&tree->summary, summary);
    return true;
}

bool ot_entry_tree_insert(struct entry_tree *tree, const struct entry *entry)
{
    if (is_full(tree)) {
        struct entry_tree root = {.summary = tree->summary};
        if (!ARRAY_PUSH(root.children, *tree))
            return false;
        *tree = root;
    }
    struct tree_summary summary;
    summarise_entry(&summary, entry);
    struct keyed_entry added = {entry, ot_footprint_key(&summary.box)};
    return insert_below(tree, &added, &summary);
}

static uint64_t serial_of(const struct entry *entry)
{
    return entry ? entry->serial : 0;
}

static inline bool may_hold_conflict(const struct tree_summary *summary, struct tree_search *search,
                                     const struct entry *latest)
{
    return summary->newest_tick > search->known_tick &&
           summary->newest_serial > serial_of(latest) &&
           footprint_may_meet(&summary->box, search->probe.region, &search->shadow);
}

static const struct entry *find_below(const struct entry_tree *tree, struct tree_search *search,
                                      const struct entry *latest)
{
    for (const struct entry *entry = entry_at(&tree->entries, 0); entry;
         entry = entry_after(&tree->entries, entry))
        if (entry->tick > search->known_tick && entry->serial > serial_of(latest) &&
            (!search->mixed || entry->tick > known_tick(*search->mixed, entry->queue)) &&
            entry_overlaps(entry, &search->probe))
            latest = entry;

    /* Newest first, since a find there rules out the older ones. */
    const struct entry_tree *open[FANOUT];
    int count = 0;
    for (uint32_t i = 0; i < tree->children.count; i++) {
        const struct entry_tree *child = &tree->children.items[i];
        if (!may_hold_conflict(&child->summary, search, latest))
            continue;
        int at = count++;
        for (; at > 0 && open[at - 1]->summary.newest_serial < child->summary.newest_serial; at--)
            open[at] = open[at - 1];
        open[at] = child;
    }
    for (int i = 0; i < count && open[i]->summary.newest_serial > serial_of(latest); i++)
        latest = find_below(open[i], search, latest);
    return latest;
}

const struct entry *ot_entry_tree_find(const struct entry_tree *tree, struct tree_search *search,
                                       const struct entry *latest)
{
    if (tree->summary.count == 0 || !may_hold_conflict(&tree->summary, search, latest))
        return latest;
    return find_below(tree, search, latest);
}

static queue_set queues_below(const struct entry_tree *tree, struct tree_search *search,
                              int *patience)
{
    if (!footprint_may_meet(&tree->summary.box, search->probe.region, &search->shadow))
        return 0;
    if (--*patience < 0)
        return ALL_QUEUES;
    queue_set queues = 0;
    for (const struct entry *entry = entry_at(&tree->entries, 0); entry;
         entry = entry_after(&tree->entries, entry))
        if (!(queues & queue_set_of(entry->queue)) && entry_overlaps(entry, &search->probe))
            queues |= queue_set_of(entry->queue);
    for (uint32_t i = 0; i < tree->children.count && queues != ALL_QUEUES; i++)
        queues |= queues_below(&tree->children.items[i], search, patience);
    return queues;
}

queue_set ot_entry_tree_queues_near(const struct entry_tree *tree, struct tree_search *search)
{
    return queues_below(tree, search, &(int){FIRST_PATIENCE});
}

struct purge {
    entry_test *should_go;      /* its context is this struct */
    uint64_t through_tick;      /* later entries stay */
    struct tree_search *search; /* if set, entries that the probe cannot cover stay */
    uint64_t spared_serial;
    int64_t patience;
};

static inline bool may_hold_victim(const struct tree_summary *summary, const struct purge *purge)
{
    if (summary->oldest_tick > purge->through_tick || purge->patience <= 0)
        return false;
    struct tree_search *search = purge->search;
    return !search || (summary->highest_first >= search->probe.region->offset &&
                       summary->lowest_last <= search->probe.last &&
                       footprint_may_meet(&summary->box, search->probe.region, &search->shadow));
}

/* Thin subtrees stay as they are: the depth never passes the logarithm of the entries added. */
static void remove_empty_children(struct entry_tree *tree)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < tree->children.count; i++) {
        struct entry_tree *child = &tree->children.items[i];
        if (child->summary.count == 0)
            ot_entry_tree_release(child);
        else if (kept++ != i)
            tree->children.items[kept - 1] = *child;
    }
    tree->children.count = kept;
}

static uint32_t purge_below(struct entry_tree *tree, struct purge *purge)
{
    uint32_t dropped = entry_list_drop(&tree->entries, purge->should_go, purge);
    purge->patience += (int64_t)dropped * PATIENCE_PER_DROP - 1;
    for (uint32_t i = 0; i < tree->children.count; i++)
        if (may_hold_victim(&tree->children.items[i].summary, purge))
            dropped += purge_below(&tree->children.items[i], purge);
    if (dropped) {
        remove_empty_children(tree);
        summarise(tree);
    }
    return dropped;
}

static void run_purge(struct entry_tree *tree, struct purge purge)
{
    if (tree->summary.count == 0 || !may_hold_victim(&tree->summary, &purge))
        return;
    purge_below(tree, &purge);
    while (tree->children.count == 1) {
        struct entry_tree *only_child = tree->children.items;
        *tree = *only_child;
        ot_free(only_child);
    }
}

static bool is_old(const struct entry *entry, const void *context)
{
    const struct purge *purge = context;
    return entry->tick <= purge->through_tick;
}

static bool is_old_and_hidden(const struct entry *entry, const void *context)
{
    const struct purge *purge = context;
    const struct viewpoint *mixed = purge->search->mixed;
    return (mixed ? entry->tick <= known_tick(*mixed, entry->queue) : is_old(entry, purge)) &&
           entry->serial != purge->spared_serial &&
           entry_is_hidden_by(entry, &purge->search->probe);
}

#define ENDLESS_PATIENCE (INT64_MAX / 2)

void ot_entry_tree_drop_hidden(struct entry_tree *tree, struct tree_search *search,
                               uint64_t spared_serial)
{
    run_purge(tree, (struct purge){.should_go = is_old_and_hidden,
                                   .through_tick = search->mixed ? UINT64_MAX : search->known_tick,
                                   .search = search,
                                   .spared_serial = spared_serial,
                                   .patience = FIRST_PATIENCE});
}

void ot_entry_tree_drop_through(struct entry_tree *tree, uint64_t tick)
{
    run_purge(tree, (struct purge){is_old, tick, .patience = ENDLESS_PATIENCE});
}

void ot_entry_tree_drop_redundant(struct entry_tree *tree)
{
    run_purge(tree, (struct purge){entry_is_redundant, UINT64_MAX, .patience = ENDLESS_PATIENCE});
}

bool ot_entry_tree_visit(const struct entry_tree *tree, entry_visitor *visit, void *context)
{
    for (struct entry *entry = entry_at(&tree->entries, 0); entry;
         entry = entry_after(&tree->entries, entry))
        if (!visit(entry, context))
            return false;
    for (uint32_t i = 0; i < tree->children.count; i++)
        if (!ot_entry_tree_visit(&tree->children.items[i], visit, context))
            return false;
    return true;
}

void ot_entry_tree_release(struct entry_tree *tree)
{
    for (uint32_t i = 0; i < tree->children.count; i++)
        ot_entry_tree_release(&tree->children.items[i]);
    ARRAY_RELEASE(tree->children);
    entry_list_release(&tree->entries);
    tree->summary.count = 0;
}
