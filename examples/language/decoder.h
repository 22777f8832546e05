/* Runs a model over tokens, and chooses the next. */
#ifndef LANGUAGE_DECODER_H
#define LANGUAGE_DECODER_H

#include "model.h"

struct sampling {
    double temperature; /* 0 takes the likeliest token */
    int64_t top_k;      /* 0 allows all */
    int64_t seed;
};

struct decoder {
    const struct model *model;
    struct sampling sampling;
    int64_t position; /* the tokens that the model has seen */
    optrace_tensor
        logits; /* null, or f32[new tokens, vocabulary], which keeps those of each step */
    int64_t steps;
};

/* Gives an index on the last axis. A draw depends on the seed and the position alone. */
optrace_tensor choose_token(optrace_tensor logits, struct sampling sampling, int64_t position);
/* Shows the model more tokens, and gives the one that follows them. */
int64_t next_token(struct decoder *decoder, const int64_t *tokens, int64_t count);
/* Of the tokens after the first. */
double perplexity_of(const struct model *model, const int64_t *tokens, int64_t count);

#endif
