/* One trace of a compiled function, and the guards under which it stands for the body. */
#ifndef OT_FUNCTION_VARIANT_H
#define OT_FUNCTION_VARIANT_H

#include "function/capture.h"
#include "function/routine.h"

#include <string.h>

/* What has been seen to change about an input, or was marked ahead, is not guarded. */
struct freedom {
    uint8_t axes; /* a bit for each */
    bool strides;
};

struct argument_guard {
    enum handle_kind kind;
    uint32_t first;
    bool is_scalar, is_on_host;
    optrace_dtype dtype;
    const struct runtime *runtime;
    struct geometry geometry;
    struct freedom freedom;
};

struct variant {
    atomic_uint references;
    struct routine routine;
    void *config;
    size_t config_bytes;
    /* A guard inside the config may mean the config, wherever it is, or that very memory, such as a
     * global that was passed. The two agree only while the config is at this address, or null. */
    const void *config_address;
    uint64_t guards_in_config; /* as the capture has it */
    struct memory_guards memory;
    struct argument_guard *guards; /* one for each argument */
};

/* Takes the capture's script and memory guards. `freedoms` has an entry for each input. */
struct variant *ot_variant_new(struct capture *capture, const struct arguments *arguments,
                               const struct freedom *freedoms, pthread_mutex_t *lock);
void ot_variant_release(struct variant *variant);

static inline struct variant *variant_retain(struct variant *variant)
{
    atomic_fetch_add_explicit(&variant->references, 1, memory_order_relaxed);
    return variant;
}

static inline bool variant_config_holds(const struct variant *variant, const void *config,
                                        size_t config_bytes)
{
    return variant->config_bytes == config_bytes &&
           (!variant->config_address || variant->config_address == config) &&
           (!config_bytes || memcmp(variant->config, config, config_bytes) == 0);
}

/* Only once the arguments are bound: memory may have gone with a function that the body called. */
static inline bool variant_memory_holds(const struct variant *variant)
{
    for (uint32_t i = 0; i < variant->memory.list.count; i++) {
        const struct memory_guard *guard = &variant->memory.list.items[i];
        if (memcmp(guard->host, guard->copy, guard->bytes) != 0)
            return false;
    }
    return true;
}

/* Unless `why` is null, it is told the first guard that fails. */
bool ot_variant_arguments_hold(const struct variant *variant, const struct arguments *arguments,
                               struct text *why);
/* Frees what differs between an input and the one that the variant was traced with. */
void ot_variant_loosen(const struct variant *variant, uint32_t input, const struct tensor *tensor,
                       struct freedom *freedom);

/* In variant_text.c. */
void ot_describe_host_change(const struct variant *variant, const void *config, size_t config_bytes,
                             struct text *why);
/* "in[2]", "the current stream" */
void ot_describe_argument(const struct variant *variant, uint32_t index, struct text *out);
/* Each guard ends with a NUL. It gives their number. */
int ot_describe_guards(const struct variant *variant, struct text *out);

#endif
