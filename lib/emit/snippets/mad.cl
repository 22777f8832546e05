INLINE numberN ot_mad_numberN(numberN a, numberN b, numberN c)
{
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
#else
    return fma(a, b, c);
#endif
}
