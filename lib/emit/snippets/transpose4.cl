/* Transposes two squares of 4 x 4: the low halves of four vectors, and their high halves. */
INLINE void ot_transpose4_number(number8 *v)
{
    number8 a = (number8)(v[0].s0, v[1].s0, v[0].s1, v[1].s1, v[0].s4, v[1].s4, v[0].s5, v[1].s5);
    number8 b = (number8)(v[0].s2, v[1].s2, v[0].s3, v[1].s3, v[0].s6, v[1].s6, v[0].s7, v[1].s7);
    number8 c = (number8)(v[2].s0, v[3].s0, v[2].s1, v[3].s1, v[2].s4, v[3].s4, v[2].s5, v[3].s5);
    number8 d = (number8)(v[2].s2, v[3].s2, v[2].s3, v[3].s3, v[2].s6, v[3].s6, v[2].s7, v[3].s7);
    v[0] = (number8)(a.s01, c.s01, a.s45, c.s45);
    v[1] = (number8)(a.s23, c.s23, a.s67, c.s67);
    v[2] = (number8)(b.s01, d.s01, b.s45, d.s45);
    v[3] = (number8)(b.s23, d.s23, b.s67, d.s67);
}

/* Keeps LLVM from merging shuffles with those around them, which takes four times the instructions. */
INLINE number8 ot_settled_number(number8 value)
{
#if defined CLANG_ON_CPU && defined __AVX2__
    union { number8 lanes; float8 words; } both = {value};
    if (sizeof(number) == 4)
        __asm__("" : "+x"(both.words));
    value = both.lanes;
#endif
    return value;
}
