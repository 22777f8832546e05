/* Training steps and per-example gradients against PyTorch's, and the gradient of a solver against
 * the solver. t/transforms/ checks the values. */
#include "../../examples/byte_model.h"
#include "harness.h"

#include <stdio.h>

#define SHAPE(...)                                                  \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]) \
    {                                                               \
        __VA_ARGS__                                                 \
    }

static const optrace_tensor none;

static optrace_tensor uniform(double bound, int rank, const int64_t *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= shape[axis];
    return upload(OPTRACE_F32, rank, shape, random_floats(count, (float)-bound, (float)bound));
}

static optrace_tensor classes(optrace_dtype dtype, int64_t limit, int rank, const int64_t *shape)
{
    return optrace_randint(dtype, rank, shape, 0, limit, optrace_scalar_int(1));
}

static struct variant in_pytorch_with(const char *variant, const char *workload, int64_t batch)
{
    char set_up[64];
    snprintf(set_up, sizeof set_up, "%s %d", workload, (int)batch);
    return in_pytorch(variant, set_up);
}

static struct byte_model model = {.layers = 4, .width = 256, .length = 128};
static optrace_tensor inputs, labels, weights[6];

static void transformer_step(int k)
{
    (void)k;
    optrace_free(byte_model_train(&model, inputs));
}

static void run_transformer(double scale)
{
    int64_t batch = scaled(8, scale), tokens = batch * model.length;
    byte_model_start(&model);
    inputs = classes(OPTRACE_U8, 256, SHAPE(batch, model.length + 1));
    time_row((struct row){"a training step of a transformer", tokens, transformer_step,
                          in_pytorch_with("eager", "transformer", batch), 0.7});
    time_row((struct row){"the same, against `torch.compile`", tokens, transformer_step,
                          in_pytorch_with("compiled", "transformer", batch), 0.9});
}

WORKLOAD("transformer", run_transformer)

static optrace_tensor cross_entropy(optrace_tensor logits, optrace_tensor wanted)
{
    optrace_tensor hits = optrace_gather(optrace_log_softmax(logits, -1), -1, wanted);
    return optrace_neg(optrace_mean(hits, 0));
}

static optrace_tensor convolve_and_pool(optrace_tensor x, const optrace_tensor *parameters)
{
    x = optrace_relu(optrace_conv2d(x, parameters[0], parameters[1], 1, 1, 1, 1, 1, 1, 1));
    return optrace_max_pool2d(x, 2, 2, 2, 2, 0, 0, 1, 1, false);
}

static void convnet_step(int k)
{
    (void)k;
    optrace_tensor gradients[6];
    optrace_scope trace = optrace_enter_trace("convnet"), tape = optrace_enter_grad(6, weights);
    optrace_tensor x = convolve_and_pool(convolve_and_pool(inputs, weights), weights + 2);
    x = optrace_matmul(optrace_reshape(x, SHAPE(optrace_size(x, 0), -1)), weights[4]);
    optrace_backward(cross_entropy(optrace_add(x, weights[5]), labels), none, gradients);
    optrace_exit(tape);
    for (int i = 0; i < 6; i++)
        optrace_copy(weights[i],
                     optrace_sub(weights[i], optrace_mul(gradients[i], optrace_scalar(0.01))));
    optrace_exit(trace);
}

static void run_convnet(double scale)
{
    int64_t batch = scaled(64, scale);
    inputs = uniform(1, SHAPE(batch, 1, 28, 28));
    labels = classes(OPTRACE_I64, 10, SHAPE(batch, 1));
    weights[0] = uniform(0.3, SHAPE(16, 1, 3, 3));
    weights[1] = uniform(0.1, SHAPE(16));
    weights[2] = uniform(0.1, SHAPE(32, 16, 3, 3));
    weights[3] = uniform(0.1, SHAPE(32));
    weights[4] = uniform(0.03, SHAPE(32L * 7 * 7, 10));
    weights[5] = uniform(0.1, SHAPE(10));
    time_row((struct row){"a training step of a convolutional net", batch, convnet_step,
                          in_pytorch_with("eager", "convnet", batch), 1.0});
}

WORKLOAD("convnet", run_convnet)

static optrace_function per_example;

static void example_loss(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_tensor hidden = optrace_tanh(optrace_matmul(in[2].tensor, in[0].tensor));
    out[0].tensor = cross_entropy(optrace_matmul(hidden, in[1].tensor), in[3].tensor);
}

static void per_example_step(int k)
{
    (void)k;
    optrace_value in[] = {{weights[0]}, {weights[1]}, {inputs}, {labels}}, out[3];
    optrace_scope arena = optrace_enter_arena();
    optrace_call(per_example, in, out, NULL, 0);
    optrace_exit(arena);
}

static void run_per_example(double scale)
{
    int64_t batch = scaled(64, scale);
    inputs = uniform(1, SHAPE(batch, 784));
    labels = classes(OPTRACE_I64, 10, SHAPE(batch, 1));
    weights[0] = uniform(0.03, SHAPE(784, 128));
    weights[1] = uniform(0.1, SHAPE(128, 10));
    optrace_function loss = optrace_compile("loss", example_loss, 4, 1);
    per_example = optrace_vmap(optrace_grad(loss, 2, (int[]){0, 1}),
                               (int[]){OPTRACE_NOT_MAPPED, OPTRACE_NOT_MAPPED, 0, 0});
    time_row((struct row){"per-example gradients, against `torch.func`", batch, per_example_step,
                          in_pytorch_with("eager", "per_example", batch), 0.7});
}

WORKLOAD("per_example", run_per_example)

enum { HEAT_STEPS = 100, STEPS_PER_CHECKPOINT = 10 };

static optrace_tensor interior(optrace_tensor plate, int64_t down, int64_t right)
{
    plate = optrace_narrow(plate, 0, 1 + down, optrace_size(plate, 0) - 2);
    return optrace_narrow(plate, 1, 1 + right, optrace_size(plate, 1) - 2);
}

static optrace_tensor diffuse(optrace_tensor now)
{
    optrace_tensor around = optrace_add(optrace_add(interior(now, -1, 0), interior(now, 1, 0)),
                                        optrace_add(interior(now, 0, -1), interior(now, 0, 1)));
    optrace_tensor change =
        optrace_sub(around, optrace_mul(interior(now, 0, 0), optrace_scalar(4)));
    change = optrace_pad(optrace_pad(change, 0, 1, 1, 0), 1, 1, 1, 0);
    return optrace_add(now, optrace_mul(change, optrace_scalar(0.2)));
}

static optrace_tensor final_energy(void)
{
    optrace_tensor plate = inputs;
    for (int done = 0; done < HEAT_STEPS; done += STEPS_PER_CHECKPOINT) {
        optrace_scope checkpoint = optrace_enter_checkpoint();
        for (int step = 0; step < STEPS_PER_CHECKPOINT; step++)
            plate = diffuse(plate);
        optrace_exit(checkpoint);
    }
    return optrace_sum_axes(optrace_square(plate), 0, NULL);
}

static void heat_step(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace("heat");
    optrace_tensor energy = optrace_keep(final_energy());
    optrace_exit(trace);
    optrace_free(energy);
    optrace_device_synchronize();
}

static void heat_gradient_step(int k)
{
    (void)k;
    optrace_tensor gradient;
    optrace_scope trace = optrace_enter_trace("heat_gradient"),
                  tape = optrace_enter_grad(1, &inputs);
    optrace_backward(final_energy(), none, &gradient);
    optrace_keep(gradient);
    optrace_exit(tape);
    optrace_exit(trace);
    optrace_free(gradient);
}

static void run_heat_gradient(double scale)
{
    int64_t rows = scaled(512, scale) + 2;
    inputs = uniform(1, SHAPE(rows, 514));
    heat_step(0);
    time_row((struct row){"the gradient of 100 heat steps", rows * 514, heat_gradient_step,
                          in_c("the steps alone", heat_step), 4.0});
}

WORKLOAD("heat_gradient", run_heat_gradient)
