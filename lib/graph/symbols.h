/* Keys with one structure and other numbers reveal the symbols of their graph: each number that
 * differs is written as a multiple of a product of symbols. That is only a guess, so every key is
 * checked against it, and one that does not fit is learnt from. */
#ifndef OT_GRAPH_SYMBOLS_H
#define OT_GRAPH_SYMBOLS_H

#include "graph/key.h"

enum { MAX_SAMPLES = 12, MAX_FACTORS = 4, MAX_SYMBOLS = 1024 };

struct symbol {
    uint32_t word; /* of the key; it is the symbol times the coefficient */
    int64_t coefficient;
    int64_t low;
    bool is_extent; /* and not just a stride or an offset */
};

struct varying_word {
    uint32_t word;
    int64_t coefficient; /* 0 for an anchor, which is ignored */
    int degree;
    uint16_t factors[MAX_FACTORS];
};

struct symbols {
    uint32_t word_count;
    uint8_t *roles; /* for each word */
    int sample_count;
    uint64_t *samples[MAX_SAMPLES];
    bool has_made_up_sample; /* the last, from axes that were marked as dynamic */
    ARRAY(struct symbol) list;
    ARRAY(struct varying_word) varying;
};

/* The same for all keys of one structure. */
uint64_t ot_structure_hash(const struct graph_key *key);

/* Takes the key as a sample, and guesses anew. The symbols start zeroed. Unless that fails, or the
 * structures differ, or there are too many symbols, the key then matches. */
bool ot_symbols_learn(struct symbols *symbols, const struct graph_key *key);
/* Gives each symbol's value in the key, if that fits. */
bool ot_symbols_match(const struct symbols *symbols, const struct graph_key *key, int64_t *values);
/* Whether some extent is more than twice, or less than half, what it was in the first sample. */
bool ot_symbols_have_jumped(const struct symbols *symbols, const struct graph_key *key);

/* Decodes a key that matches into a graph in these symbols. Their extents have any length, and a
 * hint of at least `typical`; or if that is 0, they lie within a factor of two of these values. */
bool ot_symbols_decode(const struct symbols *symbols, const struct graph_key *key,
                       const int64_t *values, int64_t typical, struct graph *graph);
void ot_symbols_release(struct symbols *symbols);

#endif
