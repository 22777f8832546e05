/* Division by one number, whose reciprocal the compiler takes out of the loop. With fused
 * multiply-adds the remainder is exact, and one correction rounds as a division does. */
INLINE floatN ot_divideN(floatN a, float b)
{
#pragma OPENCL FP_CONTRACT ON
#if defined CLANG_ON_CPU && (defined __FMA__ || defined __aarch64__)
    float reciprocal = 1 / b;
    if (b * b > 0x1p-80f && b * b < 0x1p80f) {
        floatN rough = a * reciprocal;
        floatN remainder = a - rough * b;
        floatN corrected = remainder * reciprocal + rough;
        /* The correction loses infinities and the sign of zero. */
        return as_floatN(as_uintN(corrected) & 0x7fffffffu) > 0 ? corrected : rough;
    }
#endif
    return a / b;
}
