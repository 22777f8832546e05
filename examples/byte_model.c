#include "byte_model.h"

#include <math.h>
#include <stdio.h>

enum { BYTE_VALUES = 256 };

static const double rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, decay = 0.01;
static const optrace_tensor none;

static optrace_tensor scaled(optrace_tensor t, double factor)
{
    return optrace_mul(t, optrace_scalar(factor));
}

/* A matrix is drawn at random. With no rows it is a vector, which is filled. */
static void add_parameter(struct byte_model *model, const char *part, const char *name,
                          int64_t rows, int64_t columns, double fill)
{
    int index = model->count++, rank = rows ? 2 : 1;
    const int64_t sizes[] = {rows, columns}, *shape = sizes + 2 - rank;
    snprintf(model->names[index], sizeof model->names[index], "%s.%s", part, name);
    optrace_scope trace = optrace_enter_trace("start");
    model->values[index] = optrace_keep(
        rows ? scaled(optrace_randn(OPTRACE_F32, rank, shape, optrace_scalar_int(index)), 0.02)
             : optrace_full(OPTRACE_F32, rank, shape, fill));
    model->means[index] = optrace_keep(optrace_zeros(OPTRACE_F32, rank, shape));
    model->squares[index] = optrace_keep(optrace_zeros(OPTRACE_F32, rank, shape));
    optrace_exit(trace);
}

/* A normalisation if it has no inputs, and otherwise a linear map. */
static void add_layer(struct byte_model *model, int block, const char *name, int64_t inputs,
                      int64_t outputs)
{
    char part[24];
    snprintf(part, sizeof part, "%d.%s", block, name);
    add_parameter(model, part, "weight", inputs, outputs, 1);
    add_parameter(model, part, "bias", 0, outputs, 0);
}

void byte_model_start(struct byte_model *model)
{
    int64_t width = model->width;
    add_parameter(model, "bytes", "weight", BYTE_VALUES, width, 0);
    add_parameter(model, "positions", "weight", model->length, width, 0);
    for (int block = 0; block < model->layers; block++) {
        add_layer(model, block, "norm1", 0, width);
        add_layer(model, block, "qkv", width, 3 * width);
        add_layer(model, block, "mix", width, width);
        add_layer(model, block, "norm2", 0, width);
        add_layer(model, block, "up", width, 4 * width);
        add_layer(model, block, "down", 4 * width, width);
    }
    add_layer(model, model->layers, "norm", 0, width);
    add_layer(model, model->layers, "head", width, BYTE_VALUES);
}

/* These take their parameters from a list, in the order in which they were added. */
static optrace_tensor normalise(const optrace_tensor **next, optrace_tensor x)
{
    const optrace_tensor *own = (*next += 2) - 2;
    return optrace_layer_norm(x, own[0], own[1], 1e-5);
}

static optrace_tensor linear(const optrace_tensor **next, optrace_tensor x)
{
    const optrace_tensor *own = (*next += 2) - 2;
    return optrace_add(optrace_matmul(x, own[0]), own[1]);
}

static optrace_tensor attend(optrace_tensor qkv)
{
    int64_t batch = optrace_size(qkv, 0), length = optrace_size(qkv, 1);
    qkv = optrace_reshape(qkv, 5, (int64_t[]){batch, length, 3, -1, HEAD_WIDTH});
    qkv = optrace_permute(qkv, 5, (int[]){2, 0, 3, 1, 4});
    optrace_tensor heads =
        optrace_attention(optrace_select(qkv, 0, 0), optrace_select(qkv, 0, 1),
                          optrace_select(qkv, 0, 2), none, true, 1 / sqrt(HEAD_WIDTH));
    return optrace_reshape(optrace_transpose(heads, 1, 2), 3, (int64_t[]){batch, length, -1});
}

static optrace_tensor loss_of(const struct byte_model *model, optrace_tensor text)
{
    const optrace_tensor *next = model->values + 2;
    optrace_tensor bytes = optrace_narrow(text, 1, 0, model->length);
    optrace_tensor x = optrace_index_select(model->values[0], 0, optrace_flatten(bytes));
    x = optrace_reshape(x, 3, (int64_t[]){-1, model->length, model->width});
    x = optrace_add(x, model->values[1]);
    for (int block = 0; block < model->layers; block++) {
        optrace_tensor heads = attend(linear(&next, normalise(&next, x)));
        x = optrace_add(x, linear(&next, heads));
        optrace_tensor hidden = optrace_gelu(linear(&next, normalise(&next, x)));
        x = optrace_add(x, linear(&next, hidden));
    }
    optrace_tensor chances = optrace_log_softmax(linear(&next, normalise(&next, x)), -1);
    optrace_tensor following = optrace_unsqueeze(optrace_narrow(text, 1, 1, model->length), -1);
    return optrace_neg(optrace_mean(optrace_flatten(optrace_gather(chances, -1, following)), 0));
}

static void update(const struct byte_model *model, int index, optrace_tensor gradient)
{
    double step = (double)model->steps;
    optrace_tensor m = optrace_lerp(model->means[index], gradient, optrace_scalar(1 - beta1));
    optrace_tensor v =
        optrace_lerp(model->squares[index], optrace_square(gradient), optrace_scalar(1 - beta2));
    optrace_tensor spread = optrace_sqrt(scaled(v, 1 / (1 - pow(beta2, step))));
    optrace_tensor move = optrace_div(scaled(m, rate / (1 - pow(beta1, step))),
                                      optrace_add(spread, optrace_scalar(epsilon)));
    optrace_tensor value = model->values[index];
    optrace_copy(value, optrace_sub(scaled(value, 1 - rate * decay), move));
    optrace_copy(model->means[index], m);
    optrace_copy(model->squares[index], v);
}

optrace_tensor byte_model_train(struct byte_model *model, optrace_tensor text)
{
    optrace_tensor gradients[MAX_PARAMETERS] = {{0}};
    optrace_scope trace = optrace_enter_trace("train_step");
    optrace_scope tape = optrace_enter_grad(model->count, model->values);
    optrace_tensor loss = optrace_keep(loss_of(model, text));
    optrace_backward(loss, none, gradients);
    optrace_exit(tape);
    model->steps++;
    for (int i = 0; i < model->count; i++)
        update(model, i, gradients[i]);
    optrace_exit(trace);
    return loss;
}
