/* A decoder-only language model. Each family of them has a file of its own. */
#ifndef LANGUAGE_MODEL_H
#define LANGUAGE_MODEL_H

#include "layers.h"
#include "loader.h"

struct model {
    const struct family *family;
    void *own; /* the family's settings and weights, from allocate */
    int64_t vocabulary, max_positions, layer_count;
    int64_t cached_heads, head_width;
    int64_t capacity;     /* the most tokens that this run needs */
    struct matrix output; /* from the last hidden state to the logits */
    struct cache *caches;
    int64_t weight_bytes, cache_bytes;
};

struct family {
    const char *model_type; /* as config.json has it */
    /* Sets the model's sizes, and refuses what it does not implement. */
    void (*configure)(struct model *model, struct settings config);
    void (*load)(struct model *model, struct loader *loader);
    /* Gives the last hidden state of each of the tokens, which start at `position`. */
    optrace_tensor (*forward)(const struct model *model, optrace_tensor tokens, int64_t position);
};

extern const struct family gpt2_family, llama_family;

/* This reads no weights, and needs no device. */
struct model configure_model(struct settings config);
/* The tensors belong to the current arena. */
void load_model(struct model *model, const char *folder, enum format format, int64_t capacity);
void free_model(struct model *model);

#endif
