/* An index of entries, most often of one queue: a B-tree in the order of their footprints, where
 * each subtree knows the box and the ticks of what it holds. */
#ifndef OT_ORDER_ENTRY_TREE_H
#define OT_ORDER_ENTRY_TREE_H

#include "order/entry_list.h"
#include "order/footprint.h"

struct tree_summary {
    uint64_t oldest_tick, newest_tick, newest_serial;
    struct footprint box;
    int64_t highest_first, lowest_last; /* a region that covers an entry reaches both */
    uint32_t count;                     /* while it is 0, the rest means nothing */
};

/* A leaf has entries and no children. Empty when zeroed. */
struct entry_tree {
    struct tree_summary summary;
    struct entry_list entries;
    ARRAY(struct entry_tree) children;
    struct footprint_key start; /* keys from here on belong in this tree, not its left sibling */
};

/* One access's search through any number of trees. */
struct tree_search {
    struct probe probe;
    struct footprint shadow;
    uint64_t known_tick; /* the entries up to here come before the access; set it for each tree */
    const struct viewpoint
        *mixed; /* for a tree of several queues, in place of that; otherwise null */
};

typedef bool entry_visitor(struct entry *entry, void *context);

/* False: out of memory, and the tree holds what it held. */
bool ot_entry_tree_insert(struct entry_tree *tree, const struct entry *entry);

/* The latest entry past the known tick that overlaps the probe, or `latest` if that is later. */
const struct entry *ot_entry_tree_find(const struct entry_tree *tree, struct tree_search *search,
                                       const struct entry *latest);

/* A set of queues that may stand for more of them. */
typedef uint64_t queue_set;
#define ALL_QUEUES UINT64_MAX

static inline queue_set queue_set_of(uint32_t queue)
{
    return UINT64_C(1) << queue % 64;
}

/* The queues of the entries that overlap the probe, in a tree of any queues; all if those are many.
 */
queue_set ot_entry_tree_queues_near(const struct entry_tree *tree, struct tree_search *search);

/* Drops known entries that the probe hides, except the one numbered `spared_serial`. It gives up
 * where it meets many that the probe only partly covers. */
void ot_entry_tree_drop_hidden(struct entry_tree *tree, struct tree_search *search,
                               uint64_t spared_serial);
void ot_entry_tree_drop_through(struct entry_tree *tree, uint64_t tick);
void ot_entry_tree_drop_redundant(struct entry_tree *tree);

/* Stops, and gives false, once `visit` does. */
bool ot_entry_tree_visit(const struct entry_tree *tree, entry_visitor *visit, void *context);
void ot_entry_tree_release(struct entry_tree *tree);

#endif
