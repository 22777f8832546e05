#include "tokenizer.h"

#include "spelling.h"
#include "words.h"

#include <stdlib.h>

/* Beyond any real vocabulary. It bounds the table of texts, whatever ids a file has. */
enum { MAX_TOKENS = 1 << 24 };

/* A token that is found in the text before that is cut into words. */
struct added_token {
    struct text text;
    int64_t id;
    bool is_normalised; /* it is looked for after the normaliser has run */
};

struct tokenizer {
    struct settings file;
    json_t *normalisers; /* a list of the steps */
    struct cutter *cutters;
    struct byte_pairs pairs;
    struct added_token *added;
    size_t added_count;
    struct tokens before, after; /* the special tokens around every prompt */

    const char **texts; /* by id; null for a special token */
    int64_t text_count;
    const char *space; /* what stands for a space in them, or null */
    bool spells_bytes, names_bytes;
    struct text unprinted;
};

static bool is_type(struct settings step, const char *type)
{
    return strcmp(text_setting(step, "type", NULL), type) == 0;
}

static _Noreturn void refuse_step(struct settings step, const char *stage)
{
    refuse("%s: the %s '%s' is not implemented", step.file, stage,
           text_setting(step, "type", NULL));
}

/* A stage is null, a step, or a Sequence of them under the name `list`. */
/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth */
static void take_steps(struct tokenizer *tokenizer, struct settings stage, const char *list,
                       void (*take)(struct tokenizer *, struct settings step))
{
    if (stage.object && !is_type(stage, "Sequence"))
        take(tokenizer, stage);
    else
        for (size_t i = 0; i < json_array_size(setting(stage, list)); i++)
            take_steps(tokenizer,
                       (struct settings){stage.file, json_array_get(setting(stage, list), i)}, list,
                       take);
}

static const char *replaced_by(struct settings step)
{
    struct settings pattern = inner_settings(step, "pattern");
    if (!setting(pattern, "String"))
        refuse_setting(step, "pattern");
    return text_setting(pattern, "String", NULL);
}

static void take_normaliser(struct tokenizer *tokenizer, struct settings step)
{
    if (!is_type(step, "Prepend") && !is_type(step, "Replace"))
        refuse_step(step, "normalizer");
    json_array_append(tokenizer->normalisers, step.object);
}

static void normalise(const struct tokenizer *tokenizer, struct text *text)
{
    for (size_t i = 0; text->length && i < json_array_size(tokenizer->normalisers); i++) {
        struct settings step = {tokenizer->file.file, json_array_get(tokenizer->normalisers, i)};
        if (is_type(step, "Replace")) {
            replace_all(text, replaced_by(step), text_setting(step, "content", NULL));
            continue;
        }
        struct text longer = {0};
        add_string(&longer, text_setting(step, "prepend", NULL));
        add_string(&longer, text->bytes);
        free(text->bytes);
        *text = longer;
    }
}

static void take_cutter(struct tokenizer *tokenizer, struct settings step)
{
    add_cutter(&tokenizer->cutters, step);
}

/* A ByteLevel step only adjusts offsets here. */
static void take_template(struct tokenizer *tokenizer, struct settings step)
{
    if (is_type(step, "ByteLevel"))
        return;
    if (!is_type(step, "TemplateProcessing"))
        refuse_step(step, "post_processor");
    struct tokens *side = &tokenizer->before;
    for (size_t i = 0; i < json_array_size(setting(step, "single")); i++) {
        struct settings item = {step.file, json_array_get(setting(step, "single"), i)};
        if (setting(item, "Sequence")) {
            side = &tokenizer->after;
            continue;
        }
        const char *name = text_setting(inner_settings(item, "SpecialToken"), "id", NULL);
        const json_t *ids =
            setting(inner_settings(inner_settings(step, "special_tokens"), name), "ids");
        for (size_t j = 0; j < json_array_size(ids); j++)
            add_token(side, json_integer_value(json_array_get(ids, j)));
    }
}

/* Strip takes the space off the start of a text, and what is printed here follows a prompt. */
static void take_decoder(struct tokenizer *tokenizer, struct settings step)
{
    if (is_type(step, "ByteLevel"))
        tokenizer->spells_bytes = true;
    else if (is_type(step, "ByteFallback"))
        tokenizer->names_bytes = true;
    else if (is_type(step, "Metaspace"))
        tokenizer->space = text_setting(step, "replacement", NULL);
    else if (is_type(step, "Replace") && strcmp(text_setting(step, "content", NULL), " ") == 0)
        tokenizer->space = replaced_by(step);
    else if (is_type(step, "Strip"))
        refuse_if_set(step, (const char *[]){"stop", NULL});
    else if (!is_type(step, "Fuse"))
        refuse_step(step, "decoder");
}

static int64_t set_text(struct tokenizer *tokenizer, const json_t *number, const char *text)
{
    int64_t id = json_integer_value(number);
    if (!json_is_integer(number) || id < 0 || id >= MAX_TOKENS)
        refuse("%s: a token has no id from 0 to %d", tokenizer->file.file, MAX_TOKENS - 1);
    if (id >= tokenizer->text_count) {
        tokenizer->texts = allocate((void *)tokenizer->texts, 2 * (size_t)id + 1, sizeof(char *));
        while (tokenizer->text_count <= 2 * id)
            tokenizer->texts[tokenizer->text_count++] = NULL;
    }
    tokenizer->texts[id] = text;
    return id;
}

static void read_tokens(struct tokenizer *tokenizer)
{
    const char *text;
    json_t *id, *added = setting(tokenizer->file, "added_tokens");
    json_object_foreach (tokenizer->pairs.vocabulary, text, id)
        set_text(tokenizer, id, text);
    tokenizer->added_count = json_array_size(added);
    tokenizer->added = allocate(NULL, tokenizer->added_count, sizeof *tokenizer->added);
    for (size_t i = 0; i < tokenizer->added_count; i++) {
        struct settings entry = {tokenizer->file.file, json_array_get(added, i)};
        struct added_token *token = &tokenizer->added[i];
        refuse_if_set(entry, (const char *[]){"lstrip", "rstrip", "single_word", NULL});
        text = text_setting(entry, "content", NULL);
        token->id = set_text(tokenizer, setting(entry, "id"),
                             flag_setting(entry, "special", false) ? NULL : text);
        token->is_normalised = flag_setting(entry, "normalized", false);
        add_string(&token->text, text);
        if (token->is_normalised)
            normalise(tokenizer, &token->text);
    }
}

struct tokenizer *read_tokenizer(const char *folder)
{
    struct tokenizer *tokenizer = allocate(NULL, 1, sizeof *tokenizer);
    struct settings file = tokenizer->file = read_settings(folder, "tokenizer.json");
    tokenizer->normalisers = json_array();
    take_steps(tokenizer, inner_settings(file, "normalizer"), "normalizers", take_normaliser);
    take_steps(tokenizer, inner_settings(file, "pre_tokenizer"), "pretokenizers", take_cutter);
    take_steps(tokenizer, inner_settings(file, "post_processor"), "processors", take_template);
    take_steps(tokenizer, inner_settings(file, "decoder"), "decoders", take_decoder);
    tokenizer->pairs = read_byte_pairs(inner_settings(file, "model"));
    read_tokens(tokenizer);
    return tokenizer;
}

void free_tokenizer(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    for (size_t i = 0; i < tokenizer->added_count; i++)
        free(tokenizer->added[i].text.bytes);
    free(tokenizer->added);
    free(tokenizer->before.ids);
    free(tokenizer->after.ids);
    free((void *)tokenizer->texts);
    free(tokenizer->unprinted.bytes);
    free(tokenizer->pairs.merges);
    free_cutters(tokenizer->cutters);
    json_decref(tokenizer->normalisers);
    free_settings(tokenizer->file);
    free(tokenizer);
}

/* Moves `at` on to the first added token, and gives the longest there. At the end it gives null. */
static const struct added_token *find_added(const struct tokenizer *tokenizer, const char **at,
                                            bool is_normalised)
{
    for (; **at; ++*at) {
        const struct added_token *longest = NULL;
        for (size_t i = 0; i < tokenizer->added_count; i++) {
            const struct added_token *token = &tokenizer->added[i];
            if (token->is_normalised == is_normalised &&
                token->text.length > (longest ? longest->text.length : 0) &&
                strncmp(*at, token->text.bytes, token->text.length) == 0)
                longest = token;
        }
        if (longest)
            return longest;
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): once, for the normalised text */
static void encode_part(const struct tokenizer *tokenizer, const char *text, bool is_normalised,
                        bool is_start, struct tokens *out)
{
    for (const char *end = text; *text; text = end, is_start = false) {
        const struct added_token *added = find_added(tokenizer, &end, is_normalised);
        struct text between = {0};
        add_bytes(&between, text, (size_t)(end - text));
        if (is_normalised) {
            encode_words(tokenizer->cutters, &tokenizer->pairs, between.bytes, between.length,
                         is_start, out);
        } else {
            normalise(tokenizer, &between);
            encode_part(tokenizer, between.bytes, true, is_start, out);
        }
        free(between.bytes);
        if (added) {
            add_token(out, added->id);
            end += added->text.length;
        }
    }
}

struct tokens encode(const struct tokenizer *tokenizer, const char *text)
{
    require_utf8(text);
    struct tokens tokens = {0};
    for (int64_t i = 0; i < tokenizer->before.count; i++)
        add_token(&tokens, tokenizer->before.ids[i]);
    encode_part(tokenizer, text, false, true, &tokens);
    for (int64_t i = 0; i < tokenizer->after.count; i++)
        add_token(&tokens, tokenizer->after.ids[i]);
    return tokens;
}

static bool is_byte_name(const char *text)
{
    return strncmp(text, "<0x", 3) == 0 && strspn(text + 3, "0123456789ABCDEFabcdef") == 2 &&
           strcmp(text + 5, ">") == 0;
}

void print_token(struct tokenizer *tokenizer, int64_t token)
{
    const char *text = token < tokenizer->text_count ? tokenizer->texts[token] : NULL;
    struct text *unprinted = &tokenizer->unprinted, plain = {0};
    if (!text)
        return;
    if (tokenizer->names_bytes && is_byte_name(text)) {
        add_bytes(unprinted, (char[]){(char)strtol(text + 3, NULL, 16)}, 1);
    } else if (!tokenizer->spells_bytes || !add_unspelled_bytes(unprinted, text)) {
        add_string(&plain, text);
        replace_all(&plain, tokenizer->space ? tokenizer->space : "", " ");
        add_string(unprinted, plain.bytes);
    }
    free(plain.bytes);
    print_characters(unprinted, false);
}

void finish_printing(struct tokenizer *tokenizer)
{
    print_characters(&tokenizer->unprinted, true);
}
