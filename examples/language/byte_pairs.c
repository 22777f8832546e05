#include "byte_pairs.h"

#include "spelling.h"

#include <stdlib.h>

struct merge {
    int64_t left, right, joined, rank;
};

/* Gives -1 if there is no such token. */
static int64_t id_of(const struct byte_pairs *pairs, const char *bytes, size_t length,
                     struct text *room)
{
    room->length = 0;
    add_bytes(room, bytes, length);
    const json_t *id = json_object_get(pairs->vocabulary, room->bytes);
    return json_is_integer(id) ? json_integer_value(id) : -1;
}

static int compare_pairs(const void *first, const void *second)
{
    const struct merge *a = first, *b = second;
    return a->left != b->left ? (a->left > b->left) - (a->left < b->left)
                              : (a->right > b->right) - (a->right < b->right);
}

/* A merge is written "left right", or as a list of the two. */
static bool read_merge(const struct byte_pairs *pairs, const json_t *entry, struct merge *merge,
                       struct text *room)
{
    const char *left = json_string_value(json_is_array(entry) ? json_array_get(entry, 0) : entry);
    const char *space = left && !json_is_array(entry) ? strchr(left, ' ') : NULL;
    const char *right = space ? space + 1 : json_string_value(json_array_get(entry, 1));
    if (!left || !right)
        return false;
    merge->right = id_of(pairs, right, strlen(right), room);
    merge->left = id_of(pairs, left, space ? (size_t)(space - left) : strlen(left), room);
    add_string(room, right);
    const json_t *joined = json_object_get(pairs->vocabulary, room->bytes);
    merge->joined = json_integer_value(joined);
    return merge->left >= 0 && merge->right >= 0 && json_is_integer(joined) && merge->joined >= 0;
}

struct byte_pairs read_byte_pairs(struct settings model)
{
    const json_t *merges = setting(model, "merges");
    if (strcmp(text_setting(model, "type", merges ? "BPE" : NULL), "BPE") != 0)
        refuse_setting(model, "type");
    refuse_if_set(model, (const char *[]){"dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix", NULL});
    struct byte_pairs pairs = {.vocabulary = inner_settings(model, "vocab").object,
                               .merges =
                                   allocate(NULL, json_array_size(merges), sizeof *pairs.merges),
                               .merge_count = json_array_size(merges),
                               .falls_back_on_bytes = flag_setting(model, "byte_fallback", false),
                               .fuses_unknowns = flag_setting(model, "fuse_unk", false),
                               .takes_whole_words = flag_setting(model, "ignore_merges", false)};
    if (!pairs.vocabulary || !json_is_array(merges))
        refuse("%s: its model needs 'vocab' and 'merges'", model.file);
    struct text room = {0};
    const char *unknown = text_setting(model, "unk_token", "");
    pairs.unknown = id_of(&pairs, unknown, strlen(unknown), &room);
    for (size_t rank = 0; rank < pairs.merge_count; rank++) {
        pairs.merges[rank].rank = (int64_t)rank;
        if (!read_merge(&pairs, json_array_get(merges, rank), &pairs.merges[rank], &room))
            refuse("%s: merge %zu does not join two tokens into a third", model.file, rank + 1);
    }
    free(room.bytes);
    qsort(pairs.merges, pairs.merge_count, sizeof *pairs.merges, compare_pairs);
    return pairs;
}

static bool add_as_bytes(const struct byte_pairs *pairs, const char *character, size_t length,
                         struct tokens *out, struct text *room)
{
    for (size_t i = 0; i < length; i++) {
        char name[8];
        int64_t id = id_of(pairs, name,
                           (size_t)sprintf(name, "<0x%02X>", (unsigned char)character[i]), room);
        if (id < 0) {
            out->count -= (int64_t)i;
            return false;
        }
        add_token(out, id);
    }
    return true;
}

static void add_characters(const struct byte_pairs *pairs, const char *word, size_t length,
                           struct tokens *out, struct text *room)
{
    bool follows_unknown = false;
    for (const char *at = word; at < word + length; at += character_length(*at)) {
        int64_t id = id_of(pairs, at, character_length(*at), room);
        if (id >= 0)
            add_token(out, id);
        bool is_known = id >= 0 || (pairs->falls_back_on_bytes &&
                                    add_as_bytes(pairs, at, character_length(*at), out, room));
        if (!is_known && pairs->unknown >= 0 && !(follows_unknown && pairs->fuses_unknowns))
            add_token(out, pairs->unknown);
        follows_unknown = !is_known;
    }
}

/* A SentencePiece tokenizer takes a whole text as one word, so the best merge is found by a
 * tournament. Node i has the winner of nodes 2i and 2i + 1, and the leaves start at `count`. */
struct word {
    const struct byte_pairs *pairs;
    int64_t count;
    struct symbol {
        int64_t id; /* -1 once it has joined the one before it */
        int64_t previous, next;
        const struct merge *merge; /* with the next, or null */
    } * symbols;
    int64_t *winners;
};

static int64_t winner_of(const struct word *word, int64_t a, int64_t b)
{
    const struct merge *first = word->symbols[a].merge, *second = word->symbols[b].merge;
    if (!first || !second)
        return first ? a : b;
    return (first->rank == second->rank ? a < b : first->rank < second->rank) ? a : b;
}

static void rate_pair(struct word *word, int64_t at)
{
    struct symbol *symbol = &word->symbols[at];
    symbol->merge = NULL;
    if (symbol->id >= 0 && symbol->next < word->count)
        symbol->merge = bsearch(
            &(struct merge){.left = symbol->id, .right = word->symbols[symbol->next].id},
            word->pairs->merges, word->pairs->merge_count, sizeof(struct merge), compare_pairs);
    word->winners[word->count + at] = at;
    for (int64_t node = (word->count + at) / 2; node; node /= 2)
        word->winners[node] = winner_of(word, word->winners[2 * node], word->winners[2 * node + 1]);
}

static void join_with_next(struct word *word, int64_t at)
{
    struct symbol *symbol = &word->symbols[at];
    int64_t gone = symbol->next;
    symbol->id = symbol->merge->joined;
    symbol->next = word->symbols[gone].next;
    word->symbols[gone].id = -1;
    if (symbol->next < word->count)
        word->symbols[symbol->next].previous = at;
    rate_pair(word, gone);
    rate_pair(word, at);
    if (symbol->previous >= 0)
        rate_pair(word, symbol->previous);
}

/* Merges the tokens from `first` on. */
static void merge_all(const struct byte_pairs *pairs, struct tokens *tokens, int64_t first)
{
    int64_t count = tokens->count - first;
    struct word word = {pairs, count, allocate(NULL, (size_t)count, sizeof *word.symbols),
                        allocate(NULL, 2 * (size_t)count + 1, sizeof *word.winners)};
    for (int64_t i = 0; i < count; i++)
        word.symbols[i] = (struct symbol){tokens->ids[first + i], i - 1, i + 1, NULL};
    for (int64_t i = 0; i < count; i++)
        rate_pair(&word, i);
    while (word.symbols[word.winners[1]].merge)
        join_with_next(&word, word.winners[1]);
    tokens->count = first;
    for (int64_t i = 0; i < count; i = word.symbols[i].next)
        add_token(tokens, word.symbols[i].id);
    free(word.symbols);
    free(word.winners);
}

void encode_word(const struct byte_pairs *pairs, const char *word, size_t length,
                 struct tokens *out)
{
    struct text room = {0};
    int64_t first = out->count,
            whole = pairs->takes_whole_words ? id_of(pairs, word, length, &room) : -1;
    if (whole >= 0)
        add_token(out, whole);
    else
        add_characters(pairs, word, length, out, &room);
    free(room.bytes);
    merge_all(pairs, out, first);
}
