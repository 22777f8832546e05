#include "graph/symbols.h"

#include "graph/key_entries.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_SYMBOL (INT64_C(1) << 40)

enum role { ROLE_STRUCTURE, ROLE_ANCHOR, ROLE_OFFSET, ROLE_STRIDE, ROLE_EXTENT };

/* An extent of 1 broadcasts, a stride of 0 repeats, and one of 1 is where vectors lie. So those
 * belong to the structure. */
static inline enum role role_in(const uint64_t *entry, enum key_tag tag, uint32_t at,
                                bool is_launch)
{
    if (at == 0)
        return tag == TAG_EXTERNAL ? ROLE_ANCHOR : ROLE_STRUCTURE;
    if (tag == TAG_VIEW && at % 2)
        return at == 1 ? ROLE_OFFSET : entry[at] > 1 ? ROLE_STRIDE : ROLE_STRUCTURE;
    bool is_extent = tag == TAG_VIEW || tag == TAG_FRESH ||
                     (tag == TAG_CONSTANTS && is_launch && at <= GRID_AXES);
    return is_extent && entry[at] > 1 ? ROLE_EXTENT : ROLE_STRUCTURE;
}

static inline uint64_t structure_of(uint64_t word, enum role role)
{
    return role == ROLE_STRUCTURE ? word : role == ROLE_ANCHOR ? (uint32_t)word : ~(uint64_t)role;
}

struct survey {
    uint64_t hash;
    uint8_t *roles;
};

/* Gives the next entry. */
static ALWAYS_INLINE const uint64_t *survey_entry(struct survey *survey, const uint64_t *entry,
                                                  enum key_tag tag, bool is_launch)
{
    uint32_t length = key_entry_length(*entry);
    for (uint32_t at = 0; at < length; at++) {
        enum role role = role_in(entry, tag, at, is_launch);
        survey->hash = (survey->hash << 7 | survey->hash >> 57) * 5 + structure_of(entry[at], role);
        if (survey->roles)
            *survey->roles++ = (uint8_t)role;
    }
    return entry + length;
}

/* Gives the structure's hash, and the words' roles unless those are null. A new size costs one
 * survey, so the commonest entries have loops of their own, in which the tag is a constant. */
static ALWAYS_INLINE uint64_t survey(const struct graph_key *key, uint8_t *roles)
{
    struct survey survey = {0};
    survey.roles = roles;
    bool is_launch = false;
    for (const uint64_t *entry = key->words.items, *end = entry + key->words.count; entry < end;) {
        enum key_tag tag = key_tag_of(*entry);
        if (tag == TAG_NODE) {
            is_launch = entry[1] & KEY_OPAQUE_BIT;
            entry = survey_entry(&survey, entry, TAG_NODE, false);
        } else if (tag == TAG_FRESH) {
            entry = survey_entry(&survey, entry, TAG_FRESH, false);
        } else {
            entry = survey_entry(&survey, entry, tag, is_launch);
        }
    }
    return survey.hash;
}

uint64_t ot_structure_hash(const struct graph_key *key)
{
    return survey(key, NULL);
}

/* The words whose samples are multiples of one column of numbers. */
struct column {
    int64_t at[MAX_SAMPLES];
    int64_t multiple; /* the greatest that they share */
    uint32_t word;    /* one of them */
    uint32_t number;
    enum role role; /* the greatest of theirs */
    struct varying_word product;
};

struct fit {
    struct symbols *symbols;
    ARRAY(struct column) columns;
    struct index_map columns_by_hash;
    ARRAY(const struct column *) of_symbols;
};

static int64_t gcd(int64_t a, int64_t b)
{
    return b ? gcd(b, a % b) : llabs(a);
}

/* Until the columns are factored, a varying word's degree is the number of its column. */
static bool note_word(struct fit *fit, uint32_t word)
{
    struct symbols *symbols = fit->symbols;
    struct column own = {.word = word, .number = fit->columns.count};
    int64_t multiple = 0, lowest = 0;
    for (int i = 0; i < symbols->sample_count; i++) {
        own.at[i] = (int64_t)symbols->samples[i][word];
        multiple = gcd(multiple, own.at[i]);
        lowest = min_i64(lowest, own.at[i]);
    }
    multiple = lowest < 0 ? -multiple : multiple;
    for (int i = 0; i < symbols->sample_count; i++)
        own.at[i] /= multiple;
    uint32_t *index = index_map_at(&fit->columns_by_hash, XXH3_64bits(own.at, sizeof own.at));
    if (!index || (*index == NO_INDEX && !ARRAY_PUSH(fit->columns, own)))
        return false;
    *index = *index == NO_INDEX ? own.number : *index;
    struct column *column = &fit->columns.items[*index];
    column->multiple = gcd(column->multiple, multiple);
    column->role = symbols->roles[word] > column->role ? symbols->roles[word] : column->role;
    return ARRAY_PUSH(symbols->varying,
                      (struct varying_word){word, multiple, .degree = (int)*index});
}

/* Whether the numbers are a constant times extents from `first` on. It adds those to the product.
 */
static bool factor(const struct fit *fit, const int64_t *numbers, uint32_t first,
                   struct varying_word *product)
{
    int count = fit->symbols->sample_count, at = 0;
    while (at < count && numbers[at] == numbers[0])
        at++;
    product->coefficient = numbers[0];
    for (uint32_t i = first;
         at < count && product->degree < MAX_FACTORS && i < fit->of_symbols.count; i++) {
        const struct column *symbol = fit->of_symbols.items[i];
        int64_t rest[MAX_SAMPLES] = {0};
        int divided = 0;
        for (; symbol->role == ROLE_EXTENT && divided < count &&
               numbers[divided] % symbol->at[divided] == 0;
             divided++)
            rest[divided] = numbers[divided] / symbol->at[divided];
        product->factors[product->degree++] = (uint16_t)i;
        if (divided == count && factor(fit, rest, i, product))
            return true;
        product->degree--;
    }
    return at == count;
}

static bool explain(struct fit *fit, struct column *column)
{
    struct symbols *symbols = fit->symbols;
    if (factor(fit, column->at, 0, &column->product))
        return true;
    column->product = (struct varying_word){
        .coefficient = 1, .degree = 1, .factors = {(uint16_t)symbols->list.count}};
    int sample = 0;
    int64_t low = column->role >= ROLE_STRIDE;
    for (int i = 0; i < symbols->sample_count; i++) {
        sample = column->at[i] ? i : sample;
        low = column->at[i] < 0 ? -LARGEST_SYMBOL : low;
    }
    struct symbol symbol = {column->word,
                            (int64_t)symbols->samples[sample][column->word] / column->at[sample],
                            low, column->role == ROLE_EXTENT};
    return symbols->list.count < MAX_SYMBOLS && ARRAY_PUSH(symbols->list, symbol) &&
           ARRAY_PUSH(fit->of_symbols, column);
}

/* A product comes after its factors. */
static int by_magnitude(const void *first, const void *second)
{
    const struct column *a = first, *b = second;
    for (int i = 0; i < MAX_SAMPLES; i++)
        if (a->at[i] != b->at[i])
            return a->at[i] < b->at[i] ? -1 : 1;
    return 0;
}

static int by_number(const void *first, const void *second)
{
    return (int)((const struct column *)first)->number -
           (int)((const struct column *)second)->number;
}

static bool explain_columns(struct fit *fit)
{
    struct symbols *symbols = fit->symbols;
    struct column *columns = fit->columns.items;
    if (!columns)
        return true;
    for (uint32_t i = 0; i < fit->columns.count; i++)
        for (int k = 0; k < symbols->sample_count; k++)
            columns[i].at[k] *= columns[i].multiple;
    qsort(columns, fit->columns.count, sizeof *columns, by_magnitude);
    for (uint32_t i = 0; i < fit->columns.count; i++)
        if (!explain(fit, &columns[i]))
            return false;
    qsort(columns, fit->columns.count, sizeof *columns, by_number);
    for (uint32_t i = 0; i < symbols->varying.count; i++) {
        struct varying_word *word = &symbols->varying.items[i], own = *word;
        if (!own.coefficient)
            continue;
        *word = columns[own.degree].product;
        word->word = own.word;
        word->coefficient *= own.coefficient / columns[own.degree].multiple;
        if (word->degree == 1 && word->coefficient == 1 && symbols->roles[own.word] == ROLE_EXTENT)
            symbols->list.items[word->factors[0]].low = 2;
    }
    return true;
}

/* A plan for a view that may move serves one that cannot, too. */
static bool fit_samples(struct symbols *symbols)
{
    struct fit fit = {.symbols = symbols};
    symbols->list.count = symbols->varying.count = 0;
    bool ok = true;
    for (uint32_t word = 0; ok && word < symbols->word_count; word++) {
        bool differs = false;
        for (int i = 1; i < symbols->sample_count; i++)
            differs |= symbols->samples[i][word] != symbols->samples[0][word];
        if (symbols->roles[word] == ROLE_ANCHOR && (differs || !(symbols->samples[0][word] >> 32)))
            ok = ARRAY_PUSH(symbols->varying, (struct varying_word){.word = word});
        else if (differs)
            ok = note_word(&fit, word);
    }
    ok = ok && explain_columns(&fit);
    if (!ok)
        symbols->list.count = symbols->varying.count = 0;
    ARRAY_RELEASE(fit.columns);
    ARRAY_RELEASE(fit.of_symbols);
    ot_index_map_release(&fit.columns_by_hash);
    return ok;
}

static bool has_structure(const struct symbols *symbols, const struct graph_key *key)
{
    bool same = key->words.count == symbols->word_count;
    for (uint32_t i = 0; same && i < symbols->word_count; i++) {
        enum role role = symbols->roles[i];
        same =
            structure_of(key->words.items[i], role) == structure_of(symbols->samples[0][i], role) &&
            (role < ROLE_STRIDE || key->words.items[i] > (role == ROLE_EXTENT));
    }
    return same;
}

/* What the key would be if each marked extent were 1 longer, and its views stayed dense. */
static void lengthen_marked(const struct symbols *symbols, const struct key_hints *hints,
                            uint64_t *words)
{
    const uint64_t *real = symbols->samples[0];
    for (uint32_t i = 0; i < symbols->word_count; i++)
        for (int k = 0; symbols->roles[i] == ROLE_EXTENT && k < hints->marked_count; k++)
            words[i] = real[i] == (uint64_t)hints->marked[k] ? real[i] + 1 : words[i];
    for (uint32_t i = symbols->word_count; i-- > 0;)
        if (symbols->roles[i] == ROLE_STRIDE && symbols->roles[i + 1] == ROLE_EXTENT &&
            real[i] == real[i + 1] * real[i + 2])
            words[i] = words[i + 1] * words[i + 2];
}

/* A view whose marked axis ends at its storage's first view, as a cache ends at the entry that has
 * just been written, goes on doing so. */
static void keep_marked_ends(const struct symbols *symbols, uint64_t *words)
{
    const uint64_t *real = symbols->samples[0];
    for (uint32_t i = 0, offset = NO_INDEX; i + 1 < symbols->word_count; i++) {
        offset = symbols->roles[i] == ROLE_OFFSET ? i : offset;
        if (offset != NO_INDEX && symbols->roles[i] == ROLE_EXTENT && words[i] != real[i] &&
            real[offset] == (1 - real[i]) * real[i + 1])
            words[offset] = (1 - words[i]) * words[i + 1];
    }
}

static uint64_t *add_sample(struct symbols *symbols, const struct graph_key *key)
{
    uint64_t *words = ot_duplicate(key->words.items, key->words.count * sizeof *words);
    if (!words)
        return NULL;
    if (symbols->has_made_up_sample)
        ot_free(symbols->samples[--symbols->sample_count]);
    symbols->has_made_up_sample = false;
    if (symbols->sample_count == MAX_SAMPLES) {
        ot_free(symbols->samples[0]);
        memmove((void *)symbols->samples, (void *)(symbols->samples + 1),
                (size_t)--symbols->sample_count * sizeof words);
    }
    return symbols->samples[symbols->sample_count++] = words;
}

bool ot_symbols_learn(struct symbols *symbols, const struct graph_key *key)
{
    if (symbols->sample_count)
        return has_structure(symbols, key) && add_sample(symbols, key) && fit_samples(symbols);
    ot_free(symbols->roles);
    symbols->word_count = key->words.count;
    symbols->roles = ot_alloc(key->words.count);
    if (!symbols->roles || !add_sample(symbols, key))
        return false;
    survey(key, symbols->roles);
    uint64_t *made_up = key->hints.marked_count ? add_sample(symbols, key) : NULL;
    if (!made_up)
        return true;
    symbols->has_made_up_sample = true;
    lengthen_marked(symbols, &key->hints, made_up);
    keep_marked_ends(symbols, made_up);
    return fit_samples(symbols);
}

bool ot_symbols_match(const struct symbols *symbols, const struct graph_key *key, int64_t *values)
{
    const uint64_t *words = key->words.items, *first = symbols->samples[0];
    if (!symbols->sample_count || key->words.count != symbols->word_count)
        return false;
    for (uint32_t i = 0; i < symbols->list.count; i++)
        values[i] =
            (int64_t)words[symbols->list.items[i].word] / symbols->list.items[i].coefficient;
    uint32_t from = 0;
    for (uint32_t i = 0; i < symbols->varying.count; i++) {
        const struct varying_word *word = &symbols->varying.items[i];
        int64_t value = word->coefficient;
        for (int k = 0; k < word->degree; k++)
            if (__builtin_mul_overflow(value, values[word->factors[k]], &value))
                return false;
        for (; from < word->word; from++)
            if (words[from] != first[from])
                return false;
        if (word->coefficient ? (int64_t)words[from] != value
                              : (uint32_t)(words[from] ^ first[from]))
            return false;
        from++;
    }
    for (uint32_t i = 0; i < symbols->list.count; i++)
        if (values[i] < symbols->list.items[i].low || values[i] > LARGEST_SYMBOL)
            return false;
    return memcmp(words + from, first + from, (symbols->word_count - from) * sizeof *words) == 0;
}

bool ot_symbols_have_jumped(const struct symbols *symbols, const struct graph_key *key)
{
    for (uint32_t i = 0; i < symbols->varying.count; i++) {
        uint32_t word = symbols->varying.items[i].word;
        uint64_t now = key->words.items[word], first = symbols->samples[0][word];
        if (symbols->roles[word] == ROLE_EXTENT && (now > 2 * first || first > 2 * now))
            return true;
    }
    return false;
}

static struct size_values bounds_for(const struct symbol *symbol, int64_t value, int64_t typical)
{
    struct size_values bounds = {value, symbol->low, LARGEST_SYMBOL, value};
    if (symbol->is_extent && typical) {
        bounds.hint = max_i64(value, typical);
    } else if (symbol->is_extent) {
        bounds.low = max_i64(bounds.low, value / 2);
        bounds.high = INT64_C(2) << (63 - __builtin_clzll((uint64_t)(value - 1) | 1));
    }
    return bounds;
}

bool ot_symbols_decode(const struct symbols *symbols, const struct graph_key *key,
                       const int64_t *values, int64_t typical, struct graph *graph)
{
    *graph = (struct graph){0};
    struct size *sizes = ot_alloc_zeroed(key->words.count + symbols->list.count, sizeof *sizes);
    struct size_table *table = sizes ? ot_alloc_zeroed(1, sizeof *table) : NULL;
    if (!table) {
        ot_free(sizes);
        return false;
    }
    struct size *of_symbols = sizes + key->words.count;
    for (uint32_t i = 0; i < symbols->list.count; i++)
        of_symbols[i] =
            ot_size_symbol(table, bounds_for(&symbols->list.items[i], values[i], typical));
    for (uint32_t i = 0; i < symbols->varying.count; i++) {
        const struct varying_word *word = &symbols->varying.items[i];
        sizes[word->word] = size_of(word->coefficient ? word->coefficient : 1);
        for (int k = 0; k < word->degree; k++)
            sizes[word->word] = size_mul(sizes[word->word], of_symbols[word->factors[k]]);
    }
    bool ok = ot_key_decode(key, sizes, graph);
    graph->sizes = table;
    ot_free(sizes);
    return ok;
}

void ot_symbols_release(struct symbols *symbols)
{
    while (symbols->sample_count)
        ot_free(symbols->samples[--symbols->sample_count]);
    ot_free(symbols->roles);
    ARRAY_RELEASE(symbols->list);
    ARRAY_RELEASE(symbols->varying);
}
