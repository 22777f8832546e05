/* What the model families share. Activations are f32, with a row for each token. */
#ifndef LANGUAGE_LAYERS_H
#define LANGUAGE_LAYERS_H

#include "input.h"
#include "matrix.h"

struct linear {
    struct matrix weight;
    optrace_tensor bias; /* may be null */
};

optrace_tensor linear(optrace_tensor x, struct linear layer);

typedef optrace_tensor activation(optrace_tensor x);

activation *activation_setting(struct settings config, const char *name, const char *absent);

/* One layer's keys and values for the tokens so far, each [heads, capacity, width]. */
struct cache {
    optrace_tensor keys, values;
};

/* q, k and v are [tokens, heads, width], for the tokens from `position` on. It adds k and v to the
 * cache, and gives [tokens, heads * width]. */
optrace_tensor attend(struct cache cache, int64_t position, optrace_tensor q, optrace_tensor k,
                      optrace_tensor v, double scale);

#endif
