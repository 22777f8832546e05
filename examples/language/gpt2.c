/* GPT-2: learned positions, layer norms before each block, and a perceptron of two layers. */
#include "model.h"

#include <math.h>

struct norm {
    optrace_tensor weight, bias;
};

struct block {
    struct norm attention_norm, perceptron_norm;
    struct linear qkv, attention_out, up, down;
};

struct gpt2 {
    int64_t width, inner_width;
    double epsilon, scale;
    bool scales_by_depth, ties_output;
    activation *activate;
    struct matrix embedding, positions;
    struct norm last_norm;
    struct block blocks[];
};

static optrace_tensor normalise(const struct gpt2 *gpt2, optrace_tensor x, struct norm norm)
{
    return optrace_layer_norm(x, norm.weight, norm.bias, gpt2->epsilon);
}

static optrace_tensor self_attention(const struct model *model, int64_t layer, optrace_tensor x,
                                     int64_t position)
{
    const struct gpt2 *gpt2 = model->own;
    const struct block *block = &gpt2->blocks[layer];
    optrace_tensor qkv =
        optrace_reshape(linear(x, block->qkv), DIMS(-1, 3, model->cached_heads, model->head_width));
    optrace_tensor q = optrace_select(qkv, 1, 0), k = optrace_select(qkv, 1, 1),
                   v = optrace_select(qkv, 1, 2);
    double scale = gpt2->scales_by_depth ? gpt2->scale / (double)(layer + 1) : gpt2->scale;
    return linear(attend(model->caches[layer], position, q, k, v, scale), block->attention_out);
}

static optrace_tensor perceptron(const struct gpt2 *gpt2, const struct block *block,
                                 optrace_tensor x)
{
    return linear(gpt2->activate(linear(x, block->up)), block->down);
}

static optrace_tensor forward(const struct model *model, optrace_tensor tokens, int64_t position)
{
    const struct gpt2 *gpt2 = model->own;
    optrace_tensor places =
        optrace_narrow(gpt2->positions.values, 0, position, optrace_numel(tokens));
    optrace_tensor x = optrace_add(rows_of(gpt2->embedding, tokens), places);
    for (int64_t layer = 0; layer < model->layer_count; layer++) {
        const struct block *block = &gpt2->blocks[layer];
        x = optrace_add(
            x, self_attention(model, layer, normalise(gpt2, x, block->attention_norm), position));
        x = optrace_add(x, perceptron(gpt2, block, normalise(gpt2, x, block->perceptron_norm)));
    }
    return normalise(gpt2, x, gpt2->last_norm);
}

/* A setting that is absent has the value that the transformers package gives it. */
static void configure(struct model *model, struct settings config)
{
    model->layer_count =
        size_setting(config, "n_layer", size_setting(config, "num_hidden_layers", 12));
    model->vocabulary = size_setting(config, "vocab_size", 50257);
    model->max_positions =
        size_setting(config, "n_positions", size_setting(config, "max_position_embeddings", 1024));
    model->cached_heads =
        size_setting(config, "n_head", size_setting(config, "num_attention_heads", 12));
    struct gpt2 *gpt2 = model->own =
        allocate(NULL, sizeof *gpt2 + (size_t)model->layer_count * sizeof *gpt2->blocks, 1);
    gpt2->width = size_setting(config, "n_embd", size_setting(config, "hidden_size", 768));
    gpt2->inner_width = size_setting(config, "n_inner", 4 * gpt2->width);
    if (gpt2->width % model->cached_heads)
        refuse("%s: 'n_head' must divide 'n_embd'", config.file);
    model->head_width = gpt2->width / model->cached_heads;
    gpt2->epsilon = number_setting(config, "layer_norm_epsilon", 1e-5);
    gpt2->scale =
        flag_setting(config, "scale_attn_weights", true) ? 1 / sqrt((double)model->head_width) : 1;
    gpt2->scales_by_depth = flag_setting(config, "scale_attn_by_inverse_layer_idx", false);
    gpt2->ties_output = flag_setting(config, "tie_word_embeddings", true);
    gpt2->activate = activation_setting(config, "activation_function", "gelu_new");
}

static struct norm load_norm(struct loader *loader, const char *name, int64_t width)
{
    const struct part parts[] = {{name, width}, {0}};
    return (struct norm){load_vector(loader, parts, "weight"), load_vector(loader, parts, "bias")};
}

static struct linear load_linear(struct loader *loader, const char *name, int64_t inputs,
                                 int64_t outputs)
{
    const struct part parts[] = {{name, outputs}, {0}};
    return (struct linear){load_transposed(loader, *parts, inputs),
                           load_vector(loader, parts, "bias")};
}

static void load(struct model *model, struct loader *loader)
{
    struct gpt2 *gpt2 = model->own;
    const int64_t width = gpt2->width;
    const char *root = has_weight(loader, "wte.weight") ? "" : "transformer.";
    set_prefix(loader, "%s", root);
    gpt2->positions = load_as_stored(loader, (struct part){"wpe", model->max_positions}, width);
    gpt2->last_norm = load_norm(loader, "ln_f", width);
    for (int layer = 0; layer < model->layer_count; layer++) {
        struct block *block = &gpt2->blocks[layer];
        set_prefix(loader, "%sh.%d.", root, layer);
        block->attention_norm = load_norm(loader, "ln_1", width);
        block->qkv = load_linear(loader, "attn.c_attn", width, 3 * width);
        block->attention_out = load_linear(loader, "attn.c_proj", width, width);
        block->perceptron_norm = load_norm(loader, "ln_2", width);
        block->up = load_linear(loader, "mlp.c_fc", width, gpt2->inner_width);
        block->down = load_linear(loader, "mlp.c_proj", gpt2->inner_width, width);
    }
    set_prefix(loader, "%s", root);
    gpt2->embedding = load_embedding(loader, (struct part){"wte", model->vocabulary}, width,
                                     gpt2->ties_output, &model->output);
}

const struct family gpt2_family = {"gpt2", configure, load, forward};
