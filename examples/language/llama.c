/* Llama: rotary positions, RMS norms, heads that share keys, and a gated perceptron. */
#include "model.h"

#include "rotary.h"

#include <math.h>

struct block {
    optrace_tensor attention_norm, perceptron_norm;
    struct linear qkv, attention_out, gate, up, down;
};

struct llama {
    int64_t width, inner_width, heads;
    double epsilon;
    bool attention_has_bias, perceptron_has_bias, ties_output;
    activation *activate;
    struct rotary rotary;
    struct matrix embedding;
    optrace_tensor last_norm;
    struct block blocks[];
};

static optrace_tensor self_attention(const struct model *model, int64_t layer, optrace_tensor x,
                                     int64_t position)
{
    const struct llama *llama = model->own;
    const struct block *block = &llama->blocks[layer];
    const int64_t heads = llama->heads, shared = model->cached_heads;
    optrace_tensor qkv =
        optrace_reshape(linear(x, block->qkv), DIMS(-1, heads + 2 * shared, model->head_width));
    optrace_tensor q = rotate(&llama->rotary, optrace_narrow(qkv, 1, 0, heads), position);
    optrace_tensor k = rotate(&llama->rotary, optrace_narrow(qkv, 1, heads, shared), position);
    optrace_tensor v = optrace_narrow(qkv, 1, heads + shared, shared);
    double scale = 1 / sqrt((double)model->head_width);
    return linear(attend(model->caches[layer], position, q, k, v, scale), block->attention_out);
}

static optrace_tensor perceptron(const struct llama *llama, const struct block *block,
                                 optrace_tensor x)
{
    optrace_tensor gate = llama->activate(linear(x, block->gate));
    return linear(optrace_mul(gate, linear(x, block->up)), block->down);
}

static optrace_tensor forward(const struct model *model, optrace_tensor tokens, int64_t position)
{
    const struct llama *llama = model->own;
    const double epsilon = llama->epsilon;
    optrace_tensor x = rows_of(llama->embedding, tokens);
    for (int64_t layer = 0; layer < model->layer_count; layer++) {
        const struct block *block = &llama->blocks[layer];
        x = optrace_add(x, self_attention(model, layer,
                                          optrace_rms_norm(x, block->attention_norm, epsilon),
                                          position));
        x = optrace_add(
            x, perceptron(llama, block, optrace_rms_norm(x, block->perceptron_norm, epsilon)));
    }
    return optrace_rms_norm(x, llama->last_norm, epsilon);
}

/* A setting that is absent has the value that the transformers package gives it. */
static void configure(struct model *model, struct settings config)
{
    model->layer_count = size_setting(config, "num_hidden_layers", 32);
    model->vocabulary = size_setting(config, "vocab_size", 32000);
    model->max_positions = size_setting(config, "max_position_embeddings", 2048);
    struct llama *llama = model->own =
        allocate(NULL, sizeof *llama + (size_t)model->layer_count * sizeof *llama->blocks, 1);
    llama->width = size_setting(config, "hidden_size", 4096);
    llama->inner_width = size_setting(config, "intermediate_size", 11008);
    llama->heads = size_setting(config, "num_attention_heads", 32);
    model->cached_heads = size_setting(config, "num_key_value_heads", llama->heads);
    model->head_width = size_setting(config, "head_dim", llama->width / llama->heads);
    if (llama->heads % model->cached_heads)
        refuse("%s: 'num_key_value_heads' must divide 'num_attention_heads'", config.file);
    if (model->head_width % 2)
        refuse("%s: 'head_dim' must be even", config.file);
    llama->epsilon = number_setting(config, "rms_norm_eps", 1e-6);
    llama->attention_has_bias = flag_setting(config, "attention_bias", false);
    llama->perceptron_has_bias = flag_setting(config, "mlp_bias", false);
    llama->ties_output = flag_setting(config, "tie_word_embeddings", false);
    llama->activate = activation_setting(config, "hidden_act", "silu");
    llama->rotary = configure_rotary(config);
}

static optrace_tensor load_norm(struct loader *loader, const char *name, int64_t width)
{
    return load_vector(loader, (struct part[]){{name, width}, {0}}, "weight");
}

static struct linear load_stack(struct loader *loader, const struct part *parts, int64_t inputs,
                                bool has_bias)
{
    struct linear layer = {.weight = load_matrix(loader, parts, inputs)};
    if (has_bias)
        layer.bias = load_vector(loader, parts, "bias");
    return layer;
}

static struct linear load_linear(struct loader *loader, const char *name, int64_t inputs,
                                 int64_t outputs, bool has_bias)
{
    return load_stack(loader, (struct part[]){{name, outputs}, {0}}, inputs, has_bias);
}

static void load_block(const struct model *model, struct loader *loader, struct block *block)
{
    const struct llama *llama = model->own;
    const int64_t width = llama->width, inner = llama->inner_width;
    const int64_t queries = llama->heads * model->head_width,
                  keys = model->cached_heads * model->head_width;
    const struct part qkv[] = {
        {"self_attn.q_proj", queries}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}, {0}};
    block->attention_norm = load_norm(loader, "input_layernorm", width);
    block->qkv = load_stack(loader, qkv, width, llama->attention_has_bias);
    block->attention_out =
        load_linear(loader, "self_attn.o_proj", queries, width, llama->attention_has_bias);
    block->perceptron_norm = load_norm(loader, "post_attention_layernorm", width);
    block->gate = load_linear(loader, "mlp.gate_proj", width, inner, llama->perceptron_has_bias);
    block->up = load_linear(loader, "mlp.up_proj", width, inner, llama->perceptron_has_bias);
    block->down = load_linear(loader, "mlp.down_proj", inner, width, llama->perceptron_has_bias);
}

static void load(struct model *model, struct loader *loader)
{
    struct llama *llama = model->own;
    const char *root = has_weight(loader, "embed_tokens.weight") ? "" : "model.";
    set_prefix(loader, "%s", root);
    llama->last_norm = load_norm(loader, "norm", llama->width);
    for (int layer = 0; layer < model->layer_count; layer++) {
        set_prefix(loader, "%slayers.%d.", root, layer);
        load_block(model, loader, &llama->blocks[layer]);
    }
    set_prefix(loader, "%s", root);
    llama->embedding = load_embedding(loader, (struct part){"embed_tokens", model->vocabulary},
                                      llama->width, llama->ties_output, &model->output);
    tabulate_rotary(&llama->rotary, model->capacity, model->head_width);
}

const struct family llama_family = {"llama", configure, load, forward};
