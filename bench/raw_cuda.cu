// The hand-written kernels of the CUDA baseline. A thread moves four floats at a time, every size
// is a multiple of a block's 1024 floats, and a row of a matrix is one block. No relaxed math.
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define INLINE static __device__ __forceinline__
#define EACH _Pragma("unroll") for (int l = 0; l < 4; l++)

enum { THREADS = 256, WARPS = THREADS / 32, COLUMNS = 4 * THREADS, TENSORS = 64, CHAIN_PAIRS = 8 };

struct alignas(16) four { float at[4]; };

#define HERE (blockIdx.x * THREADS + threadIdx.x)
#define UNARY(formula) { four x = in[HERE]; EACH { float a = x.at[l]; x.at[l] = formula; } out[HERE] = x; }
#define BINARY(index, formula) { four y = other[index]; UNARY(formula) }

// Every thread of the block gets the result. `partials` is used once.
template <bool is_max> INLINE float combine(float a, float b) { return is_max ? fmax(a, b) : a + b; }
template <bool is_max> INLINE float reduce_row(four x, float *partials)
{
    float all = combine<is_max>(combine<is_max>(x.at[0], x.at[1]), combine<is_max>(x.at[2], x.at[3]));
    for (int distance = 16; distance; distance /= 2)
        all = combine<is_max>(all, __shfl_xor_sync(0xffffffffu, all, distance));
    if (threadIdx.x % 32 == 0)
        partials[threadIdx.x / 32] = all;
    __syncthreads();
    all = partials[0];
    for (int warp = 1; warp < WARPS; warp++)
        all = combine<is_max>(all, partials[warp]);
    return all;
}

#define REDUCE(is_max, scale)                                       \
    {                                                               \
        __shared__ float partials[WARPS];                           \
        float all = reduce_row<is_max>(in[HERE], partials);         \
        if (threadIdx.x == 0)                                       \
            out[blockIdx.x] = all * (scale);                        \
    }

// Unfused.
KERNEL(256) op_sqrt(four *out, const four *in) UNARY(sqrt(a))
KERNEL(256) op_exp(four *out, const four *in) UNARY(exp(a))
KERNEL(256) op_log(four *out, const four *in) UNARY(log(a))
KERNEL(256) op_erf(four *out, const four *in) UNARY(erf(a))
KERNEL(256) op_shift(four *out, const four *in, float b) UNARY(a + b)
KERNEL(256) op_scale(four *out, const four *in, float b) UNARY(a * b)
KERNEL(256) op_add(four *out, const four *in, const four *other) BINARY(HERE, a + y.at[l])
KERNEL(256) op_sub(four *out, const four *in, const four *other) BINARY(HERE, a - y.at[l])
KERNEL(256) op_mul(four *out, const four *in, const four *other) BINARY(HERE, a * y.at[l])
KERNEL(256) op_div(four *out, const four *in, const four *other) BINARY(HERE, a / y.at[l])
KERNEL(256) op_add_row(four *out, const four *in, const four *other) BINARY(threadIdx.x, a + y.at[l])
KERNEL(256) op_mul_row(four *out, const four *in, const four *other) BINARY(threadIdx.x, a * y.at[l])
KERNEL(256) op_sub_column(four *out, const four *in, const float *column) UNARY(a - column[blockIdx.x])
KERNEL(256) op_div_column(four *out, const four *in, const float *column) UNARY(a / column[blockIdx.x])
KERNEL(256) op_amax(float *out, const four *in) REDUCE(true, 1.0f)
KERNEL(256) op_sum(float *out, const four *in) REDUCE(false, 1.0f)
KERNEL(256) op_mean(float *out, const four *in) REDUCE(false, 1.0f / COLUMNS)

// Fused.
KERNEL(256) adam(four *__restrict__ ps, four *__restrict__ ms, four *__restrict__ vs,
                 const four *__restrict__ gs, float step, float c)
{
    four p = ps[HERE], m = ms[HERE], v = vs[HERE], g = gs[HERE];
    EACH {
        m.at[l] = 0.9f * m.at[l] + 0.1f * g.at[l];
        v.at[l] = 0.999f * v.at[l] + 0.001f * g.at[l] * g.at[l];
        p.at[l] -= step * m.at[l] / (sqrt(v.at[l]) * c + 1e-8f);
    }
    ps[HERE] = p;
    ms[HERE] = m;
    vs[HERE] = v;
}

INLINE float normal_cdf(float d) { return (erf(d * 0.70710678f) + 1.0f) * 0.5f; }

KERNEL(256) blackscholes(four *__restrict__ calls, const four *__restrict__ spots,
                         const four *__restrict__ strikes, const four *__restrict__ years)
{
    four S = spots[HERE], K = strikes[HERE], T = years[HERE], call;
    EACH {
        float w = 0.3f * sqrt(T.at[l]), d1 = (log(S.at[l] / K.at[l]) + 0.065f * T.at[l]) / w;
        call.at[l] = S.at[l] * normal_cdf(d1) - K.at[l] * exp(-0.02f * T.at[l]) * normal_cdf(d1 - w);
    }
    calls[HERE] = call;
}

KERNEL(256) softmax(four *__restrict__ out, const four *__restrict__ in)
{
    __shared__ float partials[2][WARPS];
    four x = in[HERE];
    float top = reduce_row<true>(x, partials[0]);
    EACH x.at[l] = exp(x.at[l] - top);
    float scale = 1.0f / reduce_row<false>(x, partials[1]);
    EACH x.at[l] *= scale;
    out[HERE] = x;
}

KERNEL(256) layernorm(four *__restrict__ out, const four *__restrict__ in,
                      const four *__restrict__ weights, const four *__restrict__ biases)
{
    __shared__ float partials[2][WARPS];
    four x = in[HERE], weight = weights[threadIdx.x], bias = biases[threadIdx.x], squares;
    float mean = reduce_row<false>(x, partials[0]) / COLUMNS;
    EACH {
        x.at[l] -= mean;
        squares.at[l] = x.at[l] * x.at[l];
    }
    float scale = 1.0f / sqrt(reduce_row<false>(squares, partials[1]) / COLUMNS + 1e-5f);
    EACH x.at[l] = x.at[l] * scale * weight.at[l] + bias.at[l];
    out[HERE] = x;
}

struct pairs { struct { four *p; const four *g; } at[TENSORS]; };

KERNEL(256) multi_tensor(const pairs all)
{
    four *place = all.at[blockIdx.x].p + threadIdx.x, p = *place, g = all.at[blockIdx.x].g[threadIdx.x];
    EACH p.at[l] -= 0.01f * g.at[l];
    *place = p;
}

INLINE float chained(float a, float b)
{
    for (int j = 0; j < CHAIN_PAIRS; j++)
        a = a * 0.99f + b;
    return a;
}

INLINE void apply_chain(four *out, const four *in, float b) UNARY(chained(a, b))

KERNEL(256) chain(four *x, float b) { apply_chain(x, x, b); }
KERNEL(256) copy(four *__restrict__ out, const four *__restrict__ in) { out[HERE] = in[HERE]; }
KERNEL(256) empty() {}
