#include "models/reference.h"

#include <optrace.h>

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEAD = WIDTH / HEADS,
    SHARED_HEADS = 2,
    MAX_WEIGHTS = 40,
    MAX_ELEMENTS = VOCABULARY * WIDTH
};

static const char gpt2_config[] =
    "{\"model_type\": \"gpt2\", \"vocab_size\": 300, \"n_positions\": 24, \"n_layer\": 2,\n"
    " \"n_embd\": 64, \"n_inner\": 96, \"n_head\": 4, \"scale_attn_by_inverse_layer_idx\": true}\n";
static const char llama_config[] =
    "{\"model_type\": \"llama\", \"vocab_size\": 300, \"max_position_embeddings\": 24,\n"
    " \"num_hidden_layers\": 2, \"hidden_size\": 64, \"intermediate_size\": 96,\n"
    " \"num_attention_heads\": 4, \"num_key_value_heads\": 2, \"rope_theta\": 50,\n"
    " \"rope_scaling\": {\"rope_type\": \"linear\", \"factor\": 2}, \"rms_norm_eps\": 1e-5}\n";

static struct tiny_model model;
static struct weight {
    char name[64];
    int rows, columns; /* a vector has no columns */
    float values[MAX_ELEMENTS];
} weights[MAX_WEIGHTS];
static int weight_count;
static char prefix[32];

static double with_digits(double value, int digits, int least_exponent)
{
    int exponent;
    frexp(value, &exponent);
    exponent = (exponent < least_exponent ? least_exponent : exponent) - digits;
    return ldexp(nearbyint(ldexp(value, -exponent)), exponent);
}

static double in_f16(double value)
{
    return with_digits(value, 11, -13);
}

static double in_bf16(double value)
{
    return with_digits(value, 8, -125);
}

static const float *weight(const char *name, const char *suffix, int rows, int columns)
{
    struct weight *new = &weights[weight_count];
    snprintf(new->name, sizeof new->name, "%s%s.%s", prefix, name, suffix);
    const struct weight *found = weights;
    while (strcmp(found->name, new->name) != 0)
        found++;
    if (found != new)
        return found->values;
    unsigned short seed[3] = {1, 2, (unsigned short)++weight_count};
    new->rows = rows, new->columns = columns;
    for (int i = 0; i < rows * (columns ? columns : 1); i++) {
        double value = (erand48(seed) - 0.5) * 0.6 + (!columns && *suffix == 'w');
        new->values[i] = (float)(model.is_llama ? in_bf16(value) : value);
    }
    return new->values;
}

/* As ggml's Q8_0 and Q4_0 do, whose arithmetic is in f32. */
static void round_block(double *block, bool has_4_bits)
{
    double farthest = 0;
    for (int i = 0; i < 32; i++)
        if (fabs(block[i]) > fabs(farthest) || (block[i] == -farthest && farthest > 0))
            farthest = block[i];
    float scale = has_4_bits ? (float)farthest / -8 : fabsf((float)farthest) / 127,
          inverse = 1 / scale;
    for (int i = 0; i < 32; i++) {
        float units = (float)block[i] * inverse;
        block[i] =
            in_f16(scale) * (has_4_bits ? fminf(floorf(units + 8.5F), 15) - 8 : nearbyintf(units));
    }
}

static void get_row(const float *start, long stride, int length, bool is_embedding, double *row)
{
    bool is_f16 = strcmp(model.weights, "f16") == 0, is_bf16 = strcmp(model.weights, "bf16") == 0;
    for (int i = 0; i < length; i++)
        row[i] = is_f16    ? in_f16(start[i * stride])
                 : is_bf16 ? in_bf16(start[i * stride])
                           : start[i * stride];
    for (int i = 0; *model.weights == 'q' && i < length; i += 32)
        round_block(row + i, model.weights[1] == '4' && !is_embedding);
}

static double dot(const double *a, const double *b, int length)
{
    double sum = 0;
    for (int i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Adds to y. GPT-2's matrices have a row for each input, and a bias. */
static void add_linear(const char *name, const double *x, int inputs, double *y, int outputs)
{
    for (long i = 0; i < outputs; i++) {
        double row[INNER];
        if (model.is_llama)
            get_row(weight(name, "weight", outputs, inputs) + i * inputs, 1, inputs, false, row);
        else
            get_row(weight(name, "weight", inputs, outputs) + i, outputs, inputs, false, row);
        y[i] += dot(row, x, inputs) + (model.is_llama ? 0 : weight(name, "bias", outputs, 0)[i]);
    }
}

static void normalise(const char *name, const double *x, double *y)
{
    double mean = 0;
    for (int i = 0; i < WIDTH && !model.is_llama; i++)
        mean += x[i] / WIDTH;
    double spread = sqrt(dot(x, x, WIDTH) / WIDTH - mean * mean + 1e-5);
    for (int i = 0; i < WIDTH; i++)
        y[i] = (x[i] - mean) / spread * weight(name, "weight", WIDTH, 0)[i] +
               (model.is_llama ? 0 : weight(name, "bias", WIDTH, 0)[i]);
}

static void rotate(double *head, int position)
{
    for (int i = 0; i < HEAD / 2; i++) {
        double angle = position / 2.0 * pow(50, -2.0 * i / HEAD), a = head[i],
               b = head[i + HEAD / 2];
        head[i] = a * cos(angle) - b * sin(angle);
        head[i + HEAD / 2] = b * cos(angle) + a * sin(angle);
    }
}

/* The queries, keys and values of one token. */
struct projections {
    double of[3][HEADS][HEAD];
};

static struct projections project(const double *x, int position)
{
    struct projections p = {0};
    if (!model.is_llama) {
        add_linear("attn.c_attn", x, WIDTH, (double *)&p, 3 * WIDTH);
        return p;
    }
    add_linear("self_attn.q_proj", x, WIDTH, (double *)&p.of[0], WIDTH);
    add_linear("self_attn.k_proj", x, WIDTH, (double *)&p.of[1], SHARED_HEADS * HEAD);
    add_linear("self_attn.v_proj", x, WIDTH, (double *)&p.of[2], SHARED_HEADS * HEAD);
    for (int head = 0; head < HEADS; head++) {
        rotate(p.of[0][head], position);
        rotate(p.of[1][head], position);
    }
    return p;
}

static void add_attention(double *x, int layer, int position)
{
    static struct projections seen[LAYERS][POSITIONS];
    double normal[WIDTH], mixed[WIDTH] = {0};
    normalise(model.is_llama ? "input_layernorm" : "ln_1", x, normal);
    seen[layer][position] = project(normal, position);
    for (int head = 0; head < HEADS; head++) {
        int shared = model.is_llama ? head / (HEADS / SHARED_HEADS) : head;
        double shares[POSITIONS], total = 0,
                                  scale = 1 / sqrt(HEAD) / (model.is_llama ? 1 : layer + 1);
        for (int t = 0; t <= position; t++)
            total += shares[t] = exp(
                scale * dot(seen[layer][position].of[0][head], seen[layer][t].of[1][shared], HEAD));
        for (int t = 0; t <= position; t++)
            for (int i = 0; i < HEAD; i++)
                mixed[head * HEAD + i] += shares[t] / total * seen[layer][t].of[2][shared][i];
    }
    add_linear(model.is_llama ? "self_attn.o_proj" : "attn.c_proj", mixed, WIDTH, x, WIDTH);
}

static void add_perceptron(double *x)
{
    double normal[WIDTH], up[INNER] = {0}, gate[INNER] = {0};
    normalise(model.is_llama ? "post_attention_layernorm" : "ln_2", x, normal);
    add_linear(model.is_llama ? "mlp.up_proj" : "mlp.c_fc", normal, WIDTH, up, INNER);
    if (model.is_llama)
        add_linear("mlp.gate_proj", normal, WIDTH, gate, INNER);
    for (int i = 0; i < INNER; i++)
        up[i] *= model.is_llama
                     ? gate[i] / (1 + exp(-gate[i]))
                     : (1 + tanh(sqrt(2 / M_PI) * (up[i] + 0.044715 * pow(up[i], 3)))) / 2;
    add_linear(model.is_llama ? "mlp.down_proj" : "mlp.c_proj", up, INNER, x, WIDTH);
}

static void get_embedding(const char *name, int64_t token, double *row)
{
    get_row(weight(name, "weight", VOCABULARY, WIDTH) + token * WIDTH, 1, WIDTH, true, row);
}

void run_reference(struct tiny_model wanted, const int64_t *tokens, int count,
                   double (*logits)[VOCABULARY])
{
    model = wanted;
    weight_count = 0;
    for (int position = 0; position < count; position++) {
        double x[WIDTH], normal[WIDTH], row[WIDTH];
        *prefix = '\0';
        get_embedding(model.is_llama ? "model.embed_tokens" : "wte", tokens[position], x);
        for (int i = 0; i < WIDTH && !model.is_llama; i++)
            x[i] += weight("wpe", "weight", POSITIONS, WIDTH)[position * WIDTH + i];
        for (int layer = 0; layer < LAYERS; layer++) {
            snprintf(prefix, sizeof prefix, "%s.%d.", model.is_llama ? "model.layers" : "h", layer);
            add_attention(x, layer, position);
            add_perceptron(x);
        }
        *prefix = '\0';
        normalise(model.is_llama ? "model.norm" : "ln_f", x, normal);
        for (int token = 0; token < VOCABULARY; token++) {
            get_embedding(model.is_llama ? "lm_head" : "wte", token, row);
            logits[position][token] = dot(row, normal, WIDTH);
        }
    }
}

static optrace_tensor tensor_for(const struct weight *source)
{
    static uint16_t halves[MAX_ELEMENTS];
    optrace_tensor t =
        optrace_empty(model.is_llama ? OPTRACE_BF16 : OPTRACE_F32, source->columns ? 2 : 1,
                      (int64_t[]){source->rows, source->columns});
    size_t count = (size_t)source->rows * (size_t)(source->columns ? source->columns : 1);
    for (size_t i = 0; i < count; i++)
        memcpy(&halves[i], (const char *)&source->values[i] + 2, 2);
    if (model.is_llama)
        optrace_write(t, halves, count * sizeof *halves);
    else
        optrace_write(t, source->values, count * sizeof *source->values);
    return t;
}

bool write_model(const char *folder)
{
    char path[PATH_MAX];
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor tensors[MAX_WEIGHTS];
    const char *names[MAX_WEIGHTS];
    for (int i = 0; i < weight_count; i++)
        tensors[i] = tensor_for(&weights[i]), names[i] = weights[i].name;
    snprintf(path, sizeof path, "%s/model.safetensors%s", folder,
             model.is_llama ? ".index.json" : "");
    if (model.is_llama)
        optrace_safetensors_save_shards(path, weight_count, tensors, names, 50000);
    else
        optrace_safetensors_save(path, weight_count, tensors, names);
    optrace_exit(arena);
    snprintf(path, sizeof path, "%s/config.json", folder);
    FILE *file = fopen(path, "we");
    if (file)
        fputs(model.is_llama ? llama_config : gpt2_config, file);
    return file && fclose(file) == 0 && !optrace_error();
}
