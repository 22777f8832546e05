#include "model.h"

#include <stdlib.h>
#include <string.h>

struct model configure_model(struct settings config)
{
    static const struct family *const families[] = {&gpt2_family, &llama_family};
    const char *type = text_setting(config, "model_type", NULL);
    struct model model = {0};
    for (size_t i = 0; i < sizeof families / sizeof(struct family *); i++)
        if (strcmp(type, families[i]->model_type) == 0)
            model.family = families[i];
    if (!model.family)
        refuse_setting(config, "model_type");
    refuse_if_set(config,
                  (const char *[]){"add_cross_attention", "auto_map", "is_encoder_decoder",
                                   "pruned_heads", "quantization_config", "sliding_window", NULL});
    if (!flag_setting(config, "is_causal", true))
        refuse_setting(config, "is_causal");
    model.family->configure(&model, config);
    return model;
}

void load_model(struct model *model, const char *folder, enum format format, int64_t capacity)
{
    struct loader loader = open_loader(folder, format);
    model->capacity = capacity;
    model->family->load(model, &loader);
    model->weight_bytes = loader.bytes;
    close_loader(&loader);

    /* Beside the error of quantised weights, that of a cache in f16 is small. */
    optrace_dtype dtype = format >= FORMAT_Q8 ? OPTRACE_F16 : OPTRACE_F32;
    model->caches = allocate(NULL, (size_t)model->layer_count, sizeof *model->caches);
    for (int64_t i = 0; i < model->layer_count; i++) {
        struct cache *cache = &model->caches[i];
        cache->keys = optrace_empty(dtype, DIMS(model->cached_heads, capacity, model->head_width));
        cache->values = optrace_empty_like(cache->keys);
        model->cache_bytes += 2 * bytes_of(cache->keys);
    }
    stop_on_library_error();
}

void free_model(struct model *model)
{
    free(model->caches);
    free(model->own);
}
