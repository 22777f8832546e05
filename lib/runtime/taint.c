#include "runtime/taint.h"

#include "core/hash_table.h"
#include "core/op.h"

#include <inttypes.h>
#include <stdio.h>

/* A wait reports one failure of a queue, so a program that never waits need not keep them all. */
enum { MAX_UNREPORTED_PER_QUEUE = 16 };
/* AddressSanitizer would not see the use of a spare one. */
#ifdef HAS_ADDRESS_SANITIZER
enum { MAX_SPARE_TAINTS = 0 };
#else
enum { MAX_SPARE_TAINTS = 1024 };
#endif

pthread_mutex_t ot_taint_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t last_serial;
static struct taint *unreported; /* holds references; the oldest come first */
static atomic_bool has_unreported;

static struct taint *spare_taints;
static uint32_t spare_count;

static struct taint *new_taint(uint32_t references)
{
    struct taint *taint = spare_taints ? spare_taints : ot_alloc(sizeof *taint);
    if (spare_taints) {
        spare_taints = taint->next;
        spare_count--;
    }
    if (taint)
        *taint = (struct taint){.references = references};
    return taint;
}

static void free_taint(struct taint *taint)
{
    if (taint->cause)
        ot_free(taint->cause);
    if (spare_count == MAX_SPARE_TAINTS) {
        ot_free(taint);
        return;
    }
    LL_PREPEND(spare_taints, taint);
    spare_count++;
}

struct taint *ot_taint_new(struct queue *queue, uint64_t tick, struct origin origin)
{
    struct taint *op = new_taint(1);
    if (op) {
        op->first_serial = op->last_serial = ++last_serial;
        op->is_dense = true;
        op->queue = queue;
        op->tick = tick;
        op->origin = origin;
    }
    return op;
}

struct taint *ot_taint_new_cut_short(struct origin origin, enum failure kind)
{
    struct taint *run = new_taint(1);
    if (run) {
        run->state = TAINT_FAILED;
        run->failure = run;
        run->origin = origin;
        run->kind = kind;
        run->was_cut_short = true;
    }
    return run;
}

uint64_t ot_last_taint_serial(void)
{
    return last_serial;
}

void ot_taint_release(struct taint *taint)
{
    while (taint && --taint->references == 0) {
        struct taint *failure = taint->failure == taint ? NULL : taint->failure;
        free_taint(taint);
        taint = failure;
    }
}

void ot_taint_drop(struct taint *taint)
{
    if (!taint)
        return;
    pthread_mutex_lock(&ot_taint_lock);
    ot_taint_release(taint);
    pthread_mutex_unlock(&ot_taint_lock);
}

static bool has_part(const struct taint *whole, const struct taint *part)
{
    return whole && (whole->parts[0] == part || whole->parts[1] == part);
}

/* It may miss, at the cost of a needless join. The taints are not clean. */
static bool includes(const struct taint *whole, const struct taint *part)
{
    if (whole->state == TAINT_FAILED || part->state == TAINT_FAILED)
        return whole->state == TAINT_FAILED;
    if (part->first_serial < whole->first_serial || part->last_serial > whole->last_serial)
        return false;
    return whole->is_dense || whole == part || has_part(whole, part) ||
           has_part(whole->parts[0], part) || has_part(whole->parts[1], part);
}

static struct taint *find_join(struct taint *a, struct taint *b)
{
    if (!a || !b)
        return a ? a : b;
    if (includes(a, b))
        return a;
    if (includes(b, a))
        return b;
    if (a->joins && has_part(a->joins->join, b))
        return a->joins->join;
    return b->joins && has_part(b->joins->join, a) ? b->joins->join : NULL;
}

bool ot_taint_join(struct taint **taint, struct taint *other)
{
    struct taint *a = taint_now(*taint), *b = taint_now(other);
    if ((*taint = find_join(a, b)) || !a || !b)
        return true;
    struct taint *join = *taint = new_taint(2);
    if (!join)
        return false;
    join->first_serial = a->first_serial < b->first_serial ? a->first_serial : b->first_serial;
    join->last_serial = a->last_serial > b->last_serial ? a->last_serial : b->last_serial;
    join->is_dense = a->is_dense && b->is_dense && a->first_serial <= b->last_serial + 1 &&
                     b->first_serial <= a->last_serial + 1;
    for (int i = 0; i < 2; i++) {
        join->parts[i] = i ? b : a;
        join->links[i].join = join;
        LL_PREPEND(join->parts[i]->joins, &join->links[i]);
    }
    return true;
}

static void remove_unreported(struct taint *op)
{
    LL_DELETE2(unreported, op, next_unreported);
    has_unreported = unreported;
    ot_taint_release(op);
}

static void add_unreported(struct taint *op)
{
    struct taint *other, *newest = NULL;
    int count = 0;
    LL_FOREACH2(unreported, other, next_unreported)
    {
        if (other->queue == op->queue) {
            newest = other;
            count++;
        }
    }
    if (count == MAX_UNREPORTED_PER_QUEUE)
        remove_unreported(newest);
    taint_retain(op);
    LL_APPEND2(unreported, op, next_unreported);
    has_unreported = true;
}

static void set_state(struct taint *taint, struct taint *failure)
{
    taint->state = failure ? TAINT_FAILED : TAINT_CLEAN;
    taint->failure = failure == taint ? failure : taint_retain(failure);
}

/* A chain of joins is as long as the host is ahead, so this keeps a list and does not recurse. */
void ot_taint_settle(struct taint *op, struct taint *failure)
{
    set_state(op, failure);
    if (failure)
        add_unreported(op);
    op->next = NULL;
    for (struct taint *settled = taint_retain(op), *rest; settled; settled = rest) {
        rest = settled->next;
        while (settled->joins) {
            struct taint_link *link = settled->joins;
            struct taint *join = link->join;
            settled->joins = link->next;
            join->parts[link - join->links] = NULL;
            if (join->state == TAINT_PENDING && (failure || (!join->parts[0] && !join->parts[1]))) {
                set_state(join, failure);
                LL_PREPEND(rest, join);
            } else {
                ot_taint_release(join);
            }
        }
        ot_taint_release(settled);
    }
}

struct taint *ot_pending_ops(struct taint *taint)
{
    static uint64_t walk;
    struct taint *ops = NULL, *open = NULL;
    walk++;
    if (taint && taint->state == TAINT_PENDING)
        LL_PREPEND(open, taint);
    while (open) {
        struct taint *visited = open;
        open = open->next;
        if (visited->queue)
            LL_PREPEND(ops, visited);
        for (int i = 0; i < 2; i++) {
            struct taint *part = visited->parts[i];
            if (part && part->walk != walk) {
                part->walk = walk;
                LL_PREPEND(open, part);
            }
        }
    }
    return ops;
}

/* Nothing that these read changes once the op is settled. */
void ot_describe_failure(const struct taint *failure, char text[FAILURE_TEXT_BYTES])
{
    const char *op = ot_ops[failure->origin.op].name;
    char place[PLACE_BYTES];
    ot_site_describe(failure->origin.site, place);
    if (failure->was_cut_short)
        snprintf(text, FAILURE_TEXT_BYTES,
                 "optrace_%s at %s failed when only some of the writes had been queued", op, place);
    else if (failure->page && failure->axis_size < 0) /* see loops/segments.c */
        snprintf(text, FAILURE_TEXT_BYTES,
                 "optrace_%s at %s met offsets[%" PRId64
                 "], which decreases or lies outside an axis of size %" PRId64,
                 op, place, failure->bad_index, ~failure->axis_size);
    else if (failure->page)
        snprintf(text, FAILURE_TEXT_BYTES,
                 "optrace_%s at %s met the index %" PRId64 " on an axis of size %" PRId64, op,
                 place, failure->bad_index, failure->axis_size);
    else
        snprintf(text, FAILURE_TEXT_BYTES, "%.400s, for optrace_%s at %s",
                 failure->cause ? failure->cause : "a host function gave no result", op, place);
}

static enum failure kind_of(const struct taint *failure)
{
    return failure->was_cut_short ? failure->kind : failure->page ? FAIL_INDEX : FAIL_CALLBACK;
}

static void report(const struct taint *op)
{
    char own[FAILURE_TEXT_BYTES], earlier[FAILURE_TEXT_BYTES];
    ot_describe_failure(op, own);
    ot_describe_failure(op->failure, earlier);
    if (op->failure == op)
        ot_fail(kind_of(op), "%s", own);
    else
        ot_fail(kind_of(op->failure), "%s; before that, %s", own, earlier);
}

/* Null stands for all work. */
static bool is_among(const struct taint *op, const struct vclock *finished)
{
    return !finished || op->tick <= vclock_get(finished, op->queue->index);
}

/* A thread takes only the failures of work that it has waited for, and so no other thread's. The
 * first one stands for the later ones of its queue, and for those that it has caused. */
bool ot_report_failures(const struct vclock *finished)
{
    if (!has_unreported || ot_failed())
        return !ot_failed();
    struct taint *first = NULL, *op, *next;
    pthread_mutex_lock(&ot_taint_lock);
    LL_FOREACH_SAFE2(unreported, op, next, next_unreported)
    {
        if (!is_among(op, finished))
            continue;
        first = first ? first : taint_retain(op);
        if (op->queue == first->queue || op->failure == first->failure)
            remove_unreported(op);
    }
    pthread_mutex_unlock(&ot_taint_lock);
    if (first)
        report(first);
    ot_taint_drop(first);
    return !first;
}

void ot_print_unreported_failures(void)
{
    while (!ot_report_failures(NULL)) {
        ot_print_error("no call waited for this failure");
        ot_clear_error();
    }
}

bool ot_refuse_tainted(struct taint *failure)
{
    struct taint *op;
    char text[FAILURE_TEXT_BYTES];
    ot_describe_failure(failure, text);
    if (ot_failed())
        return false;
    pthread_mutex_lock(&ot_taint_lock);
    LL_FOREACH2(unreported, op, next_unreported)
    if (op == failure)
        break;
    if (op)
        remove_unreported(op);
    pthread_mutex_unlock(&ot_taint_lock);
    return ot_fail_with_hint(kind_of(failure), "overwrite the tensor, or compute it again",
                             "the tensor has no value, because it depends on a failure: %s", text);
}
