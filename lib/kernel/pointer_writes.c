#include "kernel/pointer_writes.h"

#include "core/diagnostic.h"
#include "kernel/token.h"

#include <string.h>

/* The search gives up after so many nested copies and calls, or so many tokens looked at. */
enum { MAX_DEPTH = 16, MAX_STEPS = 1 << 22 };

struct item {
    struct token token;
    uint32_t partner; /* of a bracket; 0 if it has none */
};

/* Positions count from 1, so that 0 is none. Any position outside the source holds an empty token.
 */
struct search {
    ARRAY(struct item) items;
    int depth;
    int64_t steps;
};

/* The tokens of an expression that is made from the pointer. */
struct expression {
    uint32_t first, last;
    bool is_element; /* or else it is still a pointer */
};

static struct item item_at(const struct search *search, uint32_t at)
{
    return at < search->items.count ? search->items.items[at] : search->items.items[0];
}

static bool is(const struct search *search, uint32_t at, const char *words)
{
    struct token token = item_at(search, at).token;
    return token.kind != TOKEN_END && ot_token_is_among(token, words);
}

static bool is_word(const struct search *search, uint32_t at)
{
    return item_at(search, at).token.kind == TOKEN_WORD && !is(search, at, "return else do sizeof");
}

/* Whether the text at the token starts like this. An operator has a token for each character. */
static bool starts(const struct search *search, uint32_t at, const char *text)
{
    struct token token = item_at(search, at).token;
    return token.kind != TOKEN_END && strncmp(token.start, text, strlen(text)) == 0;
}

static bool are_alike(const struct search *search, uint32_t a, uint32_t b)
{
    struct token left = item_at(search, a).token, right = item_at(search, b).token;
    return left.kind == TOKEN_WORD && left.end - left.start == right.end - right.start &&
           memcmp(left.start, right.start, (size_t)(left.end - left.start)) == 0;
}

/* The position after this token, or after the brackets that it opens. */
static uint32_t skip(const struct search *search, uint32_t at)
{
    uint32_t partner = item_at(search, at).partner;
    return (partner > at ? partner : at) + 1;
}

static uint32_t next_among(struct search *search, uint32_t at, const char *signs)
{
    for (; at < search->items.count && !is(search, at, signs); search->steps++)
        at = skip(search, at);
    return at;
}

/* Code under #if is left out, since it may never be compiled. */
static bool read_items(struct search *search, const char *source)
{
    uint32_t open = 0; /* the unclosed brackets are chained through their partners */
    int conditions = 0;
    bool ok = ARRAY_PUSH(search->items, (struct item){0});
    for (struct token token = ot_first_token(source); ok && token.kind != TOKEN_END;
         token = ot_token_after(token)) {
        if (ot_token_is(token, "#"))
            conditions += ot_token_is_among(ot_token_after(token), "if ifdef ifndef") -
                          ot_token_is(ot_token_after(token), "endif");
        if (token.in_directive || conditions)
            continue;
        uint32_t at = search->items.count, partner = 0;
        if (ot_token_is_among(token, "( [ {")) {
            partner = open;
            open = at;
        } else if (open && ot_token_is_among(token, ") ] }")) {
            partner = open;
            open = search->items.items[partner].partner;
            search->items.items[partner].partner = at;
        }
        ok = ARRAY_PUSH(search->items, (struct item){token, partner});
    }
    if (open)
        search->items.count = 1;
    return ok;
}

/* Gives the bracket that opens the parameters of the one function of that name. */
static uint32_t find_function(struct search *search, struct token name)
{
    uint32_t found = 0;
    size_t length = (size_t)(name.end - name.start);
    for (uint32_t at = 1; at < search->items.count; at = skip(search, at), search->steps++) {
        struct token token = search->items.items[at].token;
        if ((size_t)(token.end - token.start) != length ||
            memcmp(token.start, name.start, length) != 0 || !is(search, at + 1, "(") ||
            !is(search, skip(search, at + 1), "{"))
            continue;
        if (found)
            return 0;
        found = at + 1;
    }
    return found;
}

static bool is_pointer_cast(const struct search *search, uint32_t close)
{
    return is(search, close, ") >") && is(search, close - 1, "*");
}

static bool is_step(const struct search *search, uint32_t at)
{
    return starts(search, at, "++") || starts(search, at, "--");
}

static bool is_plain_assignment(const struct search *search, uint32_t at)
{
    return starts(search, at, "=") && !starts(search, at, "==");
}

static bool is_written(const struct search *search, struct expression element)
{
    uint32_t before = element.first - 1, after = element.last + 1;
    /* The element may itself be an address. */
    if (is(search, before, "*") || is_pointer_cast(search, before) || is(search, after, "["))
        return false;
    return is_plain_assignment(search, after) || is_step(search, after) ||
           (is_step(search, before - 1) && !is_step(search, before - 2)) ||
           (is(search, after, "+ - * / % & | ^") && is_plain_assignment(search, after + 1)) ||
           starts(search, after, "<<=") || starts(search, after, ">>=");
}

static bool widen_by_postfix(const struct search *search, struct expression *e)
{
    uint32_t after = e->last + 1;
    if (!e->is_element &&
        (is(search, after, "[") || (e->first == e->last && is(search, after, "("))))
        *e = (struct expression){e->first, skip(search, after) - 1, true};
    else if (!e->is_element && starts(search, after, "->"))
        *e = (struct expression){e->first, after + 2, true};
    else if (e->is_element ? is(search, after, ".") : is_step(search, after))
        e->last += 2;
    else
        return false;
    return true;
}

static bool widen_by_prefix(const struct search *search, struct expression *e)
{
    uint32_t before = e->first - 1;
    bool takes_address = is(search, before, "&") &&
                         (is(search, before - 1, "( , =") || is_pointer_cast(search, before - 1));
    if (e->is_element ? takes_address : is(search, before, "*"))
        *e = (struct expression){before, e->last, !e->is_element};
    else if (!e->is_element && is(search, before, ")") && is_pointer_cast(search, before) &&
             !is(search, before - 2, "*") && item_at(search, before).partner)
        e->first = item_at(search, before).partner;
    else if (!e->is_element && is_step(search, before - 1))
        e->first -= 2;
    else
        return false;
    return true;
}

/* By an offset, by brackets, or by a cast of C++. A difference may be no pointer. */
static bool widen_by_brackets(struct search *search, struct expression *e)
{
    uint32_t before = e->first - 1, after = e->last + 1;
    if (!e->is_element && is(search, after, "+") && is(search, before, "( , =")) {
        e->last = next_among(search, after, ", ) ; ] } - < > = ! ? :") - 1;
        return true;
    }
    if (!is(search, before, "(") || item_at(search, before).partner != after ||
        is_word(search, before - 1))
        return false;
    if (is(search, before - 1, ">")) {
        if (e->is_element || !is_pointer_cast(search, before - 1) || is(search, before - 3, "*"))
            return false;
        for (before -= 3; is_word(search, before);)
            before--;
        if (!is(search, before, "<") ||
            !is(search, --before, "const_cast reinterpret_cast static_cast"))
            return false;
    }
    e->first = before;
    e->last = after;
    return true;
}

/* From an arm of `c ? a : b` to all of it. */
static bool widen_by_choice(struct search *search, struct expression *e)
{
    if (e->is_element || !is(search, e->first - 1, "? :") || !is(search, e->last + 1, ": , ) ;"))
        return false;
    uint32_t before = e->first - 1;
    for (; before && !is(search, before, "( [ { } , ;") &&
           !(is_plain_assignment(search, before) && !is(search, before - 1, "= < > !"));
         before--, search->steps++)
        before = item_at(search, before).partner ? item_at(search, before).partner : before;
    e->first = before + 1;
    e->last = next_among(search, e->last + 1, ", ) ;") - 1;
    return true;
}

static bool builtin_writes(const struct search *search, uint32_t name, int argument)
{
    if (starts(search, name, "vstore"))
        return argument == 2;
    if (is(search, name, "fract modf modff frexp frexpf sincos sincosf remquo remquof"))
        return argument > 0;
    return argument == 0 && !starts(search, name, "atomic_load") &&
           (starts(search, name, "atomic") || starts(search, name, "atom_") ||
            is(search, name,
               "memcpy memset async_work_group_copy async_work_group_strided_copy __stcg __stcs "
               "__stwb __stwt"));
}

static uint32_t find_write(struct search *search, uint32_t name, uint32_t from, uint32_t to);

static uint32_t find_write_by_parameter(struct search *search, uint32_t open, int position)
{
    uint32_t body = skip(search, open), at = open + 1, name = 0;
    for (; position && at < body; position--)
        at = next_among(search, at, ", )") + 1;
    for (; at < body && !is(search, at, ", ) ="); at = skip(search, at))
        name = is_word(search, at) && !is(search, at + 1, "(") ? at : name;
    return name ? find_write(search, name, body, skip(search, body)) : 0;
}

/* Gives the bracket that is open at a position, and counts the commas since. */
static uint32_t enclosing_bracket(struct search *search, uint32_t at, int *commas)
{
    for (*commas = 0; --at && !is(search, at, "( [ {"); search->steps++) {
        *commas += is(search, at, ",");
        at = item_at(search, at).partner ? item_at(search, at).partner : at;
    }
    return at;
}

static uint32_t find_write_by_call(struct search *search, struct expression pointer)
{
    int argument;
    uint32_t open = enclosing_bracket(search, pointer.first, &argument);
    if (!is(search, open, "(") || !is_word(search, open - 1) || is(search, open - 2, ". >"))
        return 0;
    uint32_t function = find_function(search, item_at(search, open - 1).token);
    if (function)
        return find_write_by_parameter(search, function, argument);
    return builtin_writes(search, open - 1, argument) ? open - 1 : 0;
}

static bool is_declared_at(const struct search *search, uint32_t at)
{
    return is_word(search, at - 1) ||
           (is(search, at - 1, "*") && (is_word(search, at - 2) || is(search, at - 2, ",")) &&
            (is_plain_assignment(search, at + 1) || is(search, at + 1, "; ,")));
}

static bool is_member_at(const struct search *search, uint32_t at)
{
    return is(search, at - 1, ".") || starts(search, at - 2, "->");
}

static uint32_t find_write_by_copy(struct search *search, struct expression pointer, uint32_t to)
{
    uint32_t copy = pointer.first - 2, block = copy;
    if (!is_word(search, copy) || is_member_at(search, copy))
        return 0;
    if (!is_declared_at(search, copy))
        return is(search, copy - 1, "*") ? 0 : find_write(search, copy, pointer.last + 1, to);
    for (int commas; block && !is(search, block, "{");)
        block = enclosing_bracket(search, block, &commas);
    return block ? find_write(search, copy, pointer.last + 1, skip(search, block)) : 0;
}

static uint32_t follow_use(struct search *search, uint32_t at, uint32_t to)
{
    struct expression e = {at, at, false};
    do {
        while (widen_by_postfix(search, &e))
            continue;
        if (e.is_element && is_written(search, e))
            return at;
    } while (widen_by_prefix(search, &e) || widen_by_brackets(search, &e) ||
             widen_by_choice(search, &e));
    if (e.is_element || !is(search, e.last + 1, ", ) ;"))
        return 0;
    if (is(search, e.first - 1, "( ,"))
        return find_write_by_call(search, e);
    return is(search, e.first - 1, "=") ? find_write_by_copy(search, e, to) : 0;
}

/* Gives where the name stops standing for the pointer; `from`, if it is ever pointed elsewhere. */
static uint32_t end_of_meaning(struct search *search, uint32_t name, uint32_t from, uint32_t to)
{
    for (uint32_t at = from; at < to; at++, search->steps++) {
        if (!are_alike(search, name, at) || is_member_at(search, at))
            continue;
        if (is_declared_at(search, at))
            return at;
        if (is_plain_assignment(search, at + 1) && !is(search, at - 1, "*") &&
            !are_alike(search, name, at + 2))
            return from;
    }
    return to;
}

static uint32_t find_write(struct search *search, uint32_t name, uint32_t from, uint32_t to)
{
    if (search->depth == MAX_DEPTH)
        return 0;
    uint32_t write = 0, end = end_of_meaning(search, name, from, to);
    search->depth++;
    for (uint32_t at = from; !write && at < end && search->steps < MAX_STEPS; at++)
        if (are_alike(search, name, at) && !is_member_at(search, at))
            write = follow_use(search, at, to);
    search->depth--;
    return write;
}

static int line_of(const char *source, const char *place)
{
    int line = 1;
    for (; source < place; source++)
        line += *source == '\n';
    return line;
}

bool ot_check_in_pointers(const struct signature *signature, const char *source,
                          bool declares_local)
{
    struct search search = {0};
    bool ok = read_items(&search, source);
    uint32_t open = ok ? find_function(&search, ot_first_token(signature->name.string)) : 0;
    int position = 0;
    for (uint32_t i = 0; ok && open && i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        uint32_t write =
            parameter->role == ROLE_IN ? find_write_by_parameter(&search, open, position) : 0;
        position += declares_local || parameter->role != ROLE_LOCAL;
        if (write)
            ok = ot_fail_with_hint(
                FAIL_SIGNATURE, "declare it as 'inout' or 'out'",
                "'%s' of '%s' is declared 'in', but line %d of the source writes it",
                parameter->name.string, signature->name.string,
                line_of(source, item_at(&search, write).token.start));
    }
    ARRAY_RELEASE(search.items);
    return ok;
}
