#include "generate.h"

#include "support/random.h"

#include <string.h>

struct generator {
    struct text *source;
    uint64_t *seed;
    unsigned number;
    bool uses_data, is_in_helper;
    int loops;
};

#define PICK(generator, choices) \
    ((choices)[random_between((generator)->seed, 0, (int64_t)COUNT_OF(choices) - 1)])

/* In a pattern, E is an expression, L a leaf, C a condition, S a statement, V a variable, P a
 * pointer, K a constant, I the counter of a new loop, and @ the kernel's number. Signed numbers
 * stay small. */
static const char *const leaves[] = {
    "V",
    "V",
    "V",
    "K",
    "K",
    "n",
    "(int)m",
    "(int)get_global_id(0)",
    "(int)get_global_id(0)",
    "(int)get_global_id(1)",
    "(int)get_global_id(2)",
    "(int)get_local_id(0)",
    "(int)get_group_id(0)",
    "(int)get_local_size(0)",
    "(int)get_global_size(0)",
    "(int)get_num_groups(1)",
    "(int)get_global_offset(0)",
    "(int)get_local_id(1)",
};
static const char *const expressions[] = {
    "L",
    "L",
    "(E + E)",
    "(E + E)",
    "(E - E)",
    "(E * K)",
    "(E * K + L)",
    "(L * n + L)",
    "(L % 64 * (L % 16))",
    "(E / K)",
    "(E % K)",
    "(E / -3)",
    "(E / (n + 1))",
    "(E % (n + 1))",
    "(E >> 2)",
    "(int)((uint)E << 1)",
    "(E & K)",
    "(E & ~3)",
    "(E | K)",
    "(E ^ K)",
    "(L ^ L)",
    "(L & L)",
    "min(E, E)",
    "max(E, L)",
    "clamp(E, 0, n)",
    "mad24(L % 512, K, L % 512)",
    "(C ? E : E)",
    "(C)",
    "(-E)",
    "(~E)",
    "(int)(uchar)E",
    "(int)(char)E",
    "(int)((uint)E % 37u)",
    "(int)((ulong)E % 11u)",
    "(int)((uint)E >> 27)",
    "(int)(((uint)L * 2654435761u) >> 24)",
    "table[L & 3]",
    "pair.first",
    "(int)abs(E)",
};
static const char *const conditions[] = {
    "E < E",
    "L < n",
    "L >= L",
    "E == L",
    "L != K",
    "L % 2",
    "!(C)",
    "(C) && (C)",
    "(C) || (C)",
    "(uint)E < m",
    "(ulong)L - 3 <= m",
    "get_global_id(0) < m",
};
static const char *const accesses[] = {
    "READ(P, E);",
    "WRITE(P, E);",
    "READ(P, L);",
    "WRITE(P + K, L);",
    "V = E % 1000;",
    "V += K;",
    "V--;",
    "WRITE(P, V++);",
    "p += L % 8;",
    "p = P;",
    "table[L & 3] = L;",
    "{ int *q = &V; *q = L; }",
    "{ struct pair t = pair; t.first = L; pair = t; }",
};
static const char *const branches[] = {
    "if (C) { S }",
    "if (C) { S S } else { S }",
    "if (C) return;",
    "{ S S }",
    "{ S S S }",
    "switch (L % 4) { case 0: S break; case 1: S default: S break; case -1: case 3: S }",
};
static const char *const loops[] = {
    "for (int I = 0; I < n; I++) { S S }",
    "for (int I = 0; I < K; I += 2) { V = I; S S }",
    "for (int I = L % 64; I < n; I += get_global_size(0)) { WRITE(P, I); S }",
    "for (int I = n; I > L % 8; I--) { READ(P, I * K + L); S }",
    "for (int I = 32; I; I >>= 1) { V = I; S }",
    "for (int I = 0; I < 24; I++) { READ(P, I / 3 + I % 2 * 50); V += 3; S }",
    "{ int I = L % 8; do { S } while (++I < K); }",
    "{ int I = 0; while (1) { if (I++ >= n) break; S } }",
};
static const char *const jumps[] = {"if (C) break;", "if (C) continue;"};
static const char *const variables[] = {"x", "y", "z"}, *const pointers[] = {"a", "b", "p"};

static void expand(struct generator *generator, const char *pattern, int depth);

static const char *statement_pattern(struct generator *generator, int depth)
{
    int64_t choice = random_between(generator->seed, 0, depth > 0 ? 19 : 10);
    if (choice == 0 && generator->loops)
        return PICK(generator, jumps);
    if (choice == 1 && !generator->is_in_helper)
        return "helper@(P, b, data, n, m, &V);";
    if (choice <= 10)
        return PICK(generator, accesses);
    return choice < 16 || generator->loops == 2 ? PICK(generator, branches)
                                                : PICK(generator, loops);
}

static void add_statement(struct generator *generator, int depth)
{
    const char *pattern = statement_pattern(generator, depth);
    bool is_loop = strstr(pattern, "int I") != NULL;
    generator->loops += is_loop;
    expand(generator, pattern, depth);
    generator->loops -= is_loop;
    ot_text_add(generator->source, "\n");
}

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

static void expand_letter(struct generator *generator, char letter, int depth)
{
    bool reads_data = generator->uses_data && random_between(generator->seed, 0, 11) == 0;
    int nesting = depth < 2 ? depth - 1 : 1;
    if (letter == 'S')
        add_statement(generator, depth - 1);
    else if (letter == 'E' && depth >= 0)
        expand(generator, PICK(generator, expressions), nesting);
    else if (letter == 'E' || letter == 'L')
        expand(generator, reads_data ? "data[V & 63]" : PICK(generator, leaves), -1);
    else if (letter == 'C')
        expand(generator, depth >= 0 ? PICK(generator, conditions) : "L < L", nesting);
    else if (letter == 'V')
        ot_text_add(generator->source, PICK(generator, variables));
    else if (letter == 'P')
        ot_text_add(generator->source, PICK(generator, pointers));
    else if (letter == 'K')
        ot_text_printf(generator->source, "%d", (int)random_between(generator->seed, 1, 16));
    else if (letter == 'I')
        ot_text_printf(generator->source, "i%d", generator->loops);
    else
        ot_text_printf(generator->source, "%u", generator->number);
}

static void expand(struct generator *generator, const char *pattern, int depth)
{
    for (const char *at = pattern; *at; at++) {
        bool is_in_word = is_capital(at[1]) || (at > pattern && is_capital(at[-1]));
        if (*at == '@' || (is_capital(*at) && !is_in_word))
            expand_letter(generator, *at, depth);
        else
            ot_text_append(generator->source, at, 1);
    }
}

#define LOCALS                                                                          \
    "int x = get_global_id(0), y = get_global_id(1), z = K, table[4] = {K, n, K, x};\n" \
    "struct pair { char tag; int first; } pair = {1, y};\nglobal int *p = a;\n"

void generate_kernel(struct text *source, unsigned number, uint64_t *seed, bool uses_data)
{
    struct generator generator = {source, NULL, number, uses_data, true, 0};
    generator.seed = seed;
    expand(&generator,
           "void helper@(global int *a, global int *b, global int *data, int n, uint m, int *out)\n"
           "{\n" LOCALS "x = *out; S *out = L;\n}\n",
           2);
    generator.is_in_helper = false;
    expand(&generator,
           "kernel void k@(global int *a, global int *b, global int *data, int n, uint m)\n"
           "{\n" LOCALS "S S S WRITE(P, V);\n}\n",
           3);
}
