/* The entries of a key that nearly every recorded op writes. All give false when memory has run
 * out. */
#ifndef OT_GRAPH_KEY_ENTRIES_H
#define OT_GRAPH_KEY_ENTRIES_H

#include "core/grid.h"
#include "graph/key.h"

enum key_tag {
    TAG_EXTERNAL,
    TAG_FRESH,
    TAG_VIEW,
    TAG_SCALAR,
    TAG_NODE,
    TAG_CONSTANTS,
    TAG_CALLEE,
    TAG_ESCAPE,
    TAG_EVENT,
    TAG_TARGET,
    TAG_END
};

enum { KEY_COUNT_BITS = 12, KEY_OPAQUE_BIT = 1 << 28 };

static inline enum key_tag key_tag_of(uint64_t head)
{
    return (enum key_tag)(head & UINT8_MAX);
}

/* In words, for an entry that starts with this one. */
static inline uint32_t key_entry_length(uint64_t head)
{
    uint32_t small = (uint32_t)head >> 8;
    switch (key_tag_of(head)) {
    case TAG_FRESH:
        return 1 + small;
    case TAG_VIEW:
        return 2 + 2 * small;
    case TAG_NODE:
        return 2 + ((small & ((1 << KEY_COUNT_BITS) - 1)) + (small >> KEY_COUNT_BITS) + 1) / 2;
    case TAG_CONSTANTS:
        return 1 + (uint32_t)(((head >> 32) + 7) / 8);
    case TAG_CALLEE:
    case TAG_TARGET:
        return 2;
    default:
        return 1;
    }
}

/* Starts an entry, whose first word holds a tag and two fields, and gives its other words. */
static inline uint64_t *key_add_entry(struct graph_key *key, enum key_tag tag, uint32_t small,
                                      uint32_t large, uint32_t more_words)
{
    if (!ARRAY_RESERVE(key->words, 1 + more_words))
        return NULL;
    uint64_t *entry = key->words.items + key->words.count;
    key->words.count += 1 + more_words;
    entry[0] = tag | small << 8 | (uint64_t)large << 32;
    return entry + 1;
}

static inline bool key_add_external(struct graph_key *key, optrace_dtype dtype, bool anchored)
{
    return key_add_entry(key, TAG_EXTERNAL, dtype, anchored, 0);
}

/* Adds a new storage, and the row-major view of all of it. */
static inline bool key_add_fresh(struct graph_key *key, optrace_dtype dtype, int rank,
                                 const int64_t *shape)
{
    uint64_t *words = key_add_entry(key, TAG_FRESH, (uint32_t)rank, dtype, (uint32_t)rank);
    if (!words)
        return false;
    for (int axis = 0; axis < rank; axis++)
        words[axis] = (uint64_t)shape[axis];
    key->view_count++;
    return true;
}

static inline bool key_add_view(struct graph_key *key, uint32_t storage,
                                const struct geometry *geometry, int64_t offset)
{
    uint32_t rank = (uint32_t)geometry->rank;
    uint64_t *words = key_add_entry(key, TAG_VIEW, rank, storage, 1 + 2 * rank);
    if (!words)
        return false;
    *words++ = (uint64_t)offset;
    for (uint32_t axis = 0; axis < rank; axis++) {
        int64_t size = geometry->shape[axis];
        *words++ = (uint64_t)size;
        *words++ = size == 1 ? 0 : (uint64_t)geometry->strides[axis];
    }
    key->view_count++;
    return true;
}

static inline bool key_add_scalar(struct graph_key *key, optrace_dtype dtype)
{
    return key_add_entry(key, TAG_SCALAR, dtype, 0, 0);
}

/* `arguments` holds its operands, then its results, and then a 0. A node's call and segment follow
 * from its position, and are left out. */
static ALWAYS_INLINE bool key_add_node(struct graph_key *key, const struct node *node,
                                       const uint32_t *arguments)
{
    uint32_t pairs = ((uint32_t)node->operand_count + node->result_count + 1) / 2;
    uint32_t counts = node->operand_count | (uint32_t)node->result_count << KEY_COUNT_BITS;
    uint64_t *words = key_add_entry(key, TAG_NODE, counts, node->stream, 1 + pairs);
    if (!words)
        return false;
    *words++ = node->op | (uint32_t)node->dtype << 16 | (uint32_t)node->axis << 20 |
               (uint32_t)node->race_policy << 24 | (node->is_opaque ? KEY_OPAQUE_BIT : 0U) |
               (uint64_t)node->other << 32;
    for (uint32_t i = 0; i < pairs; i++, arguments += 2)
        words[i] = arguments[0] | (uint64_t)arguments[1] << 32;
    return true;
}

#endif
