// The part of the toolkit's header that the tests' kernels use. Arithmetic goes through float.
#pragma once

struct __half {
    unsigned short bits;
    __half() = default;
    __half(float value) : bits(standin_f16_encode(value))
    {
    }
    operator float() const
    {
        return standin_f16_decode(bits);
    }
};
typedef __half half;

static inline __half __float2half(float value)
{
    return value;
}
static inline float __half2float(__half value)
{
    return value;
}
