/* Gradients at kinks and far-out inputs. The values are those of PyTorch 2 in f32, with the seed
 * 1, 2, 3, 4, or 1 for a result of one element. */
#include "transforms/support.h"

enum { POINTS = 4 };

static optrace_tensor clamp_to_one(optrace_tensor a, optrace_tensor low)
{
    return optrace_clamp(a, low, optrace_scalar(1));
}

static optrace_tensor guarded(optrace_tensor a, optrace_tensor b)
{
    return optrace_where(optrace_lt(b, optrace_scalar(INFINITY)), a, b);
}

static optrace_tensor deviation(optrace_tensor a, int axis)
{
    return optrace_std(a, axis, 1);
}

static const struct kink {
    const char *name;
    optrace_tensor (*unary)(optrace_tensor);
    optrace_tensor (*binary)(optrace_tensor, optrace_tensor);
    optrace_tensor (*along)(optrace_tensor, int);
    double in[2][POINTS], wanted[2][POINTS];
} kinks[] = {
    {"abs", .unary = optrace_abs, .in = {{-1, 0, -0.0, 2}}, .wanted = {{-1, 0, 0, 4}}},
    {"relu", .unary = optrace_relu, .in = {{-1, 0, NAN, INFINITY}}, .wanted = {{0, 0, 3, 4}}},
    {"sigmoid", .unary = optrace_sigmoid, .in = {{-100, -1e+30, 100, 1e+30}},
     .wanted = {{0, 0, 0, 0}}},
    {"softplus", .unary = optrace_softplus, .in = {{-100, 20, 100, 1e+30}},
     .wanted = {{3.783506e-44, 2, 3, 4}}},
    {"silu", .unary = optrace_silu, .in = {{-100, -1e+30, 100, 1e+30}}, .wanted = {{0, 0, 3, 4}}},
    {"gelu", .unary = optrace_gelu, .in = {{-100, -1e+30, 100, 1e+30}}, .wanted = {{0, 0, 3, 4}}},
    {"gelu_tanh", .unary = optrace_gelu_tanh, .in = {{-100, -5, 100, 10000}},
     .wanted = {{0, -4.021751e-06, 3, 4}}},
    {"tanh", .unary = optrace_tanh, .in = {{-100, 0, 100, INFINITY}}, .wanted = {{0, 2, 0, 0}}},
    {"sqrt", .unary = optrace_sqrt, .in = {{0, -1, INFINITY, 4}},
     .wanted = {{INFINITY, NAN, 0, 1}}},
    {"log", .unary = optrace_log, .in = {{0, -1, INFINITY, 1e-30}},
     .wanted = {{INFINITY, -2, 0, 4e+30}}},
    {"exp", .unary = optrace_exp, .in = {{-200, -INFINITY, 100, 0}},
     .wanted = {{0, 0, INFINITY, 4}}},
    {"asin", .unary = optrace_asin, .in = {{-1, 1, 2, 0}},
     .wanted = {{INFINITY, INFINITY, NAN, 4}}},
    {"atan", .unary = optrace_atan, .in = {{1e+30, -INFINITY, 0, 1}}, .wanted = {{0, 0, 3, 2}}},
    {"round", .unary = optrace_round, .in = {{0.5, 1, 1.5, INFINITY}}, .wanted = {{0, 0, 0, 0}}},
    {"maximum", .binary = optrace_maximum, .in = {{1, 2, NAN, -INFINITY}, {1, 1, 1, -INFINITY}},
     .wanted = {{0.5, 2, 3, 2}, {0.5, 0, 3, 2}}},
    {"minimum", .binary = optrace_minimum, .in = {{1, 2, NAN, INFINITY}, {1, 1, 1, INFINITY}},
     .wanted = {{0.5, 0, 3, 2}, {0.5, 2, 3, 2}}},
    {"pow", .binary = optrace_pow, .in = {{0, 0, 0, -2}, {0, 2, 0.5, 3}},
     .wanted = {{0, 0, INFINITY, 48}, {0, 0, 0, NAN}}},
    {"atan2", .binary = optrace_atan2, .in = {{0, 1, 0, -3}, {-1, 0, 2, 4}},
     .wanted = {{-1, 0, 1.5, 0.64}, {0, -2, 0, 0.48}}},
    {"copysign", .binary = optrace_copysign, .in = {{0, -2, 3, -0.0}, {1, 1, -1, -1}},
     .wanted = {{0, -2, -3, 0}, {0, 0, 0, 0}}},
    {"div", .binary = optrace_div, .in = {{1, 0, 1e+30, 1}, {0, 0, 1e+25, INFINITY}},
     .wanted = {{INFINITY, INFINITY, 3e-25, 0}, {-INFINITY, NAN, -3.000001e-20, 0}}},
    /* As PyTorch's with numbers for bounds: at a bound, the element gets all of it. */
    {"clamp_to_one", .binary = clamp_to_one, .in = {{0, 1, -1, 3}, {0, 0, 0, 2}},
     .wanted = {{1, 2, 0, 0}, {0, 0, 3, 0}}},
    {"guarded", .binary = guarded, .in = {{1, 2, 3, 4}, {INFINITY, 0, NAN, 1}},
     .wanted = {{0, 2, 0, 4}, {1, 0, 3, 0}}},
    {"amax", .along = optrace_amax, .in = {{3, 1, 3, 3}},
     .wanted = {{0.3333333, 0, 0.3333333, 0.3333333}}},
    {"amin", .along = optrace_amin, .in = {{-INFINITY, 1, -INFINITY, 3}},
     .wanted = {{0.5, 0, 0.5, 0}}},
    {"prod", .along = optrace_prod, .in = {{2, 0, 3, 4}}, .wanted = {{0, 24, 0, 0}}},
    {"prod", .along = optrace_prod, .in = {{2, 0, 0, 4}}, .wanted = {{0, 0, 0, 0}}},
    {"logsumexp", .along = optrace_logsumexp, .in = {{1000, -1000, -INFINITY, 1000}},
     .wanted = {{0.4999855, 0, 0, 0.4999855}}},
    {"softmax", .along = optrace_softmax, .in = {{1000, -1000, -INFINITY, 1000}},
     .wanted = {{-0.75, 0, 0, 0.75}}},
    {"log_softmax", .along = optrace_log_softmax, .in = {{1000, -1000, -INFINITY, 1000}},
     .wanted = {{-4, 2, 3, -1}}},
    {"deviation", .along = deviation, .in = {{2, 2, 2, 2}}, .wanted = {{0, 0, 0, 0}}},
};

static void differentiate(const struct kink *kink, const optrace_tensor x[2], optrace_tensor seed,
                          optrace_tensor gradients[2])
{
    optrace_scope scope = optrace_enter_grad(2, x);
    optrace_tensor y = kink->unary    ? kink->unary(x[0])
                       : kink->binary ? kink->binary(x[0], x[1])
                                      : kink->along(x[0], 0);
    optrace_backward(y, optrace_numel(y) == 1 ? NONE : seed, gradients);
    optrace_exit(scope);
}

int main(void)
{
    start_on_device();
    optrace_tensor inputs[LIST_LENGTH(kinks)][2], gradients[LIST_LENGTH(kinks)][2];
    optrace_scope trace = optrace_enter_trace("kinks");
    optrace_tensor seed = floats(NUMBERS(1, 2, 3, 4));
    /* With no upload between them, the cases share their kernels. */
    for (int i = 0; i < LIST_LENGTH(kinks); i++)
        for (int k = 0; k < 2; k++)
            inputs[i][k] = floats(POINTS, kinks[i].in[k]);
    for (int i = 0; i < LIST_LENGTH(kinks); i++)
        differentiate(&kinks[i], inputs[i], seed, gradients[i]);
    for (int i = 0; i < LIST_LENGTH(kinks); i++)
        expect(has_numbers(gradients[i][0], POINTS, kinks[i].wanted[0]) &&
                   has_numbers(gradients[i][1], POINTS, kinks[i].wanted[1]),
               "%s", kinks[i].name);
    optrace_exit(trace);
    return tap_done();
}
