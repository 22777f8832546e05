#include "layers.h"

#include <string.h>

optrace_tensor linear(optrace_tensor x, struct linear layer)
{
    optrace_tensor y = multiply(x, layer.weight);
    return layer.bias.id ? optrace_add(y, layer.bias) : y;
}

activation *activation_setting(struct settings config, const char *name, const char *absent)
{
    static const struct {
        const char *name;
        activation *function;
    } known[] = {{"gelu", optrace_gelu},           {"gelu_new", optrace_gelu_tanh},
                 {"gelu_fast", optrace_gelu_tanh}, {"gelu_pytorch_tanh", optrace_gelu_tanh},
                 {"relu", optrace_relu},           {"silu", optrace_silu},
                 {"swish", optrace_silu}};
    const char *wanted = text_setting(config, name, absent);
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(wanted, known[i].name) == 0)
            return known[i].function;
    refuse_setting(config, name);
}

/* Gives all that the cache then holds. */
static optrace_tensor append(optrace_tensor cache, int64_t position, optrace_tensor new)
{
    int64_t count = optrace_size(new, 0);
    optrace_copy(optrace_narrow(cache, 1, position, count), optrace_transpose(new, 0, 1));
    optrace_tensor all = optrace_narrow(cache, 1, 0, position + count);
    if (count == 1) /* more will follow, so the first plan is made for every length */
        optrace_mark_dynamic(all, 1);
    return all;
}

optrace_tensor attend(struct cache cache, int64_t position, optrace_tensor q, optrace_tensor k,
                      optrace_tensor v, double scale)
{
    optrace_tensor keys = append(cache.keys, position, k),
                   values = append(cache.values, position, v);
    optrace_tensor no_mask = {0};
    optrace_tensor mixed =
        optrace_attention(optrace_transpose(q, 0, 1), keys, values, no_mask, true, scale);
    return optrace_reshape(optrace_transpose(mixed, 0, 1), DIMS(optrace_size(q, 0), -1));
}
