/* The key of a graph: a compact tape that is written as calls are recorded.
 * A graph is decoded from it only on a cache miss, so a plan can depend on nothing else.
 * Pointers, scalar values and the offset of an external storage's first view are not in it. */
#ifndef OT_GRAPH_KEY_H
#define OT_GRAPH_KEY_H

#include "graph/graph.h"

enum { MAX_MARKED_EXTENTS = 4 };

/* What is known of a trace beside its key. No result depends on it. */
struct key_hints {
    bool is_recompiled; /* a function's guards have failed, so it counts as a trace in any case */
    int marked_count;
    int64_t marked[MAX_MARKED_EXTENTS]; /* the extents of axes that are known to vary */
};

/* Empty when zeroed. Storages, views, scalars and nodes are numbered as they are added. */
struct graph_key {
    ARRAY(uint64_t) words;
    ARRAY(struct callee *) callees; /* holds references */
    uint32_t view_count;
    bool is_deterministic;
    struct key_hints hints;
};

/* All give false when memory has run out. key_entries.h has the commonest entries. */
/* These two add to the latest node. `bytes` is not 0. */
bool ot_key_add_constants(struct graph_key *key, const void *constants, uint32_t bytes);
bool ot_key_add_callee(struct graph_key *key, struct callee *callee);
bool ot_key_add_escape(struct graph_key *key, uint32_t storage);
bool ot_key_add_event(struct graph_key *key, bool escapes);
/* For each stream in turn, or for none if all are on the default device. A target stands for its
 * device, and lasts as long as the process. */
bool ot_key_add_target(struct graph_key *key, const struct target *target);
bool ot_key_finish(struct graph_key *key, uint32_t stream_count, bool traced);

/* `axes` has a bit for each axis of the geometry that is symbolic. */
void ot_key_hint_free_axes(struct graph_key *key, const struct geometry *geometry, unsigned axes);

/* Empties it, and keeps its memory. */
void ot_key_clear(struct graph_key *key);
void ot_key_release(struct graph_key *key);

/* The caller releases the graph, after a failure too. `sizes` is null, or has an entry for each
 * word: one that is not 0 replaces the word's number, or frees a storage from its anchor. */
bool ot_key_decode(const struct graph_key *key, const struct size *sizes, struct graph *graph);

#endif
