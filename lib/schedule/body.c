#include "schedule/body.h"

#include <string.h>

static bool values_equal(const struct value *a, const struct value *b)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a bucket holds only pushed values */
    return a->operands[0] == b->operands[0] && a->kind == b->kind && a->type == b->type &&
           a->code == b->code && a->subject == b->subject &&
           a->constant.whole == b->constant.whole &&
           memcmp(a->operands, b->operands, sizeof a->operands) == 0;
}

static uint32_t *bucket_of(struct body *body, const struct value *value)
{
    uint32_t hash = value->operands[0] + 3 * value->operands[1] + value->subject + value->code;
    return &body->buckets[(hash + 7 * value->kind) % VALUE_BUCKETS];
}

/* After a failure an operand may not exist. */
static int level_of(const struct body *body, const struct value *value)
{
    int level = 0;
    for (int k = 0; k < value->operand_count; k++)
        if (value->operands[k] < body->values.count &&
            body->values.items[value->operands[k]].level > level)
            level = body->values.items[value->operands[k]].level;
    return level + (value->kind == VALUE_REDUCE);
}

struct scalar ot_body_add(struct body *body, const struct value *value)
{
    uint32_t *bucket = bucket_of(body, value), index = body->values.count;
    for (uint32_t known = *bucket; known; known = body->values.items[known - 1].next_in_bucket)
        if (values_equal(&body->values.items[known - 1], value))
            return ot_body_scalar(body, known - 1);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an array with room has items */
    if (ARRAY_PUSH(body->values, *value)) {
        body->values.items[index].level = level_of(body, value);
        body->values.items[index].next_in_bucket = *bucket;
        *bucket = index + 1;
    } else {
        body->failed = true;
    }
    return (struct scalar){.type = value->type, .ref = index};
}

void ot_body_go_back(struct body *body, const struct body *copy)
{
    body->values.count = copy->values.count;
    body->accesses.count = copy->accesses.count;
    body->stores.count = copy->stores.count;
    body->length = copy->length;
    body->inner = copy->inner;
    memcpy(body->buckets, copy->buckets, sizeof body->buckets);
}

struct scalar ot_body_scalar(const struct body *body, uint32_t value)
{
    return (struct scalar){.type = body->values.items[value].type, .ref = value};
}

static struct scalar add_constant(struct scalar_handler *handler, optrace_dtype type,
                                  union number number)
{
    struct value value = {.kind = VALUE_CONSTANT, .type = type, .constant = number};
    return ot_body_add((struct body *)handler, &value);
}

static struct scalar add_cast(struct scalar_handler *handler, struct scalar from, optrace_dtype to)
{
    const struct body *body = (struct body *)handler;
    const struct value *known =
        from.ref < body->values.count ? &body->values.items[from.ref] : NULL;
    if (from.type == to || (known && known->kind == VALUE_CAST && known->code == to))
        return from;
    struct value value = {.kind = VALUE_CAST,
                          .type = dtype_computed(to),
                          .code = to,
                          .operand_count = 1,
                          .operands = {from.ref}};
    return ot_body_add((struct body *)handler, &value);
}

static struct scalar add_apply(struct scalar_handler *handler, enum primitive primitive,
                               const struct scalar *operands)
{
    struct value value = {.kind = VALUE_APPLY,
                          .type = ot_primitive_result(primitive, operands),
                          .code = primitive,
                          .operand_count = ot_primitives[primitive].arity};
    for (int i = 0; i < value.operand_count; i++)
        value.operands[i] = operands[i].ref;
    return ot_body_add((struct body *)handler, &value);
}

void ot_body_init(struct body *body, struct size elements)
{
    *body = (struct body){.handler = {add_constant, add_cast, add_apply},
                          .elements = elements,
                          .length = size_of(1),
                          .inner = size_of(1)};
}

uint32_t ot_body_access(struct body *body, const struct body_access *access)
{
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        const struct body_access *known = &body->accesses.items[i];
        if (known->storage == access->storage &&
            ot_layouts_equal(&known->layout, &access->layout) &&
            memcmp(&known->indexed, &access->indexed, sizeof access->indexed) == 0)
            return i;
    }
    if (!ARRAY_PUSH(body->accesses, *access))
        body->failed = true;
    return body->accesses.count - 1;
}

static bool has_access(const struct value *value)
{
    return value->kind == VALUE_LOAD || value->kind == VALUE_INDEX;
}

static void mark_needed(const struct body *body, uint32_t *values, uint32_t *accesses)
{
    for (uint32_t i = 0; i < body->stores.count; i++)
        values[body->stores.items[i].value] = accesses[body->stores.items[i].access] = 1;
    for (uint32_t i = body->values.count; i-- > 0;) {
        const struct value *value = &body->values.items[i];
        for (int k = 0; values[i] && k < value->operand_count; k++)
            values[value->operands[k]] = 1;
        if (values[i] && has_access(value))
            accesses[value->subject] = 1;
    }
}

bool ot_body_prune(struct body *body)
{
    /* An entry is first a mark, and then the new index. */
    uint32_t *values = ot_alloc_zeroed(body->values.count + body->accesses.count, sizeof *values);
    if (!values)
        return false;
    uint32_t *accesses = values + body->values.count, kept = 0;
    mark_needed(body, values, accesses);
    for (uint32_t i = 0; i < body->accesses.count; i++) {
        if (!accesses[i])
            continue;
        body->accesses.items[kept] = body->accesses.items[i];
        body->accesses.items[kept].is_loaded = false;
        accesses[i] = kept++;
    }
    body->accesses.count = kept;

    kept = 0;
    memset(body->buckets, 0, sizeof body->buckets);
    for (uint32_t i = 0; i < body->values.count; i++) {
        struct value value = body->values.items[i];
        if (!values[i])
            continue;
        for (int k = 0; k < value.operand_count; k++)
            value.operands[k] = values[value.operands[k]];
        if (has_access(&value)) {
            value.subject = accesses[value.subject];
            body->accesses.items[value.subject].is_loaded = value.kind == VALUE_LOAD;
        }
        uint32_t *bucket = bucket_of(body, &value);
        value.next_in_bucket = *bucket;
        body->values.items[kept] = value;
        values[i] = kept;
        *bucket = ++kept;
    }
    body->values.count = kept;
    for (uint32_t i = 0; i < body->stores.count; i++) {
        struct body_store *store = &body->stores.items[i];
        *store = (struct body_store){accesses[store->access], values[store->value]};
    }
    ot_free(values);
    return true;
}

void ot_body_release(struct body *body)
{
    ARRAY_RELEASE(body->values);
    ARRAY_RELEASE(body->accesses);
    ARRAY_RELEASE(body->stores);
}
