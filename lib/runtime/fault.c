#include "runtime/fault.h"

#include "core/hash_table.h"

#include <string.h>

enum { FEWEST_SLOTS = 256, POLL_INTERVAL = 16 };

/* As the snippet check_index writes it. */
struct fault {
    int64_t size; /* 0 if there was none */
    int64_t index;
};

/* A queue's pages are listed from the oldest to the one in use, and their ops in the order of their
 * ticks. Kernels write the host's memory if they can; otherwise that is a copy of the buffer. */
struct fault_page {
    struct runtime *runtime;
    struct host_memory host;
    struct backend_buffer *buffer;
    uint32_t capacity, settled;
    atomic_uint used;
    struct fault_page *prev, *next;
    struct taint *ops[]; /* holds references, from `settled` to `used` */
};

static struct fault *faults_of(const struct fault_page *page)
{
    return (struct fault *)(void *)page->host.address;
}

/* The queue itself may hold later work, which the host must not wait for, so this uses another on
 * the side. */
static bool copy_slots(const struct fault_page *page, uint32_t first, uint32_t count,
                       bool is_upload)
{
    if (page->host.buffer)
        return true;
    struct runtime *runtime = page->runtime;
    const struct backend *backend = runtime->backend;
    size_t offset = first * sizeof(struct fault), bytes = count * sizeof(struct fault);
    struct fault *host = faults_of(page) + first;
    pthread_mutex_lock(&runtime->side_lock);
    if (!runtime->side_queue)
        runtime->side_queue = backend->queue_new(runtime->device, 0);
    struct backend_queue *side = runtime->side_queue;
    struct backend_fence *done = NULL;
    if (side)
        done = is_upload ? backend->upload_in_order(side, page->buffer, offset, host, bytes)
                         : backend->download(side, page->buffer, offset, host, bytes);
    pthread_mutex_unlock(&runtime->side_lock);
    bool ok = done && backend->fence_await(done);
    if (done)
        backend->fence_release(done);
    return ok;
}

static struct fault_page *new_page(struct runtime *runtime, uint32_t capacity)
{
    const struct backend *backend = runtime->backend;
    size_t bytes = capacity * sizeof(struct fault);
    struct fault_page *page = ot_alloc_zeroed(1, sizeof *page + capacity * sizeof(struct taint *));
    if (!page || !backend->host_new(runtime->device, bytes, &page->host)) {
        ot_free(page);
        return NULL;
    }
    page->runtime = runtime;
    page->capacity = capacity;
    memset(page->host.address, 0, bytes);
    page->buffer = page->host.buffer;
    if (!page->buffer)
        page->buffer = backend->buffer_new(runtime->device, bytes);
    if (page->buffer && copy_slots(page, 0, capacity, true))
        return page;
    if (page->buffer)
        backend->buffer_release(runtime->device, page->buffer);
    backend->host_release(runtime->device, &page->host);
    ot_free(page);
    return NULL;
}

static struct fault_page *page_in_use(const struct queue *queue)
{
    return queue->fault_pages ? queue->fault_pages->prev : NULL;
}

bool ot_reserve_fault_slots(struct queue *queue, uint32_t count)
{
    struct fault_page *page = page_in_use(queue);
    if (page && page->used + count <= page->capacity)
        return true;
    DL_FOREACH (queue->fault_pages, page)
        if (!page->used && count <= page->capacity)
            break;
    uint32_t capacity = FEWEST_SLOTS;
    while (capacity < count)
        capacity *= 2;
    bool is_new = !page;
    if (is_new && !(page = new_page(queue->runtime, capacity)))
        return false;
    pthread_mutex_lock(&ot_taint_lock);
    if (!is_new)
        DL_DELETE(queue->fault_pages, page);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a head has a prev */
    DL_APPEND(queue->fault_pages, page);
    pthread_mutex_unlock(&ot_taint_lock);
    return true;
}

int32_t ot_take_fault_slot(struct taint *op)
{
    op->page = page_in_use(op->queue);
    op->slot = op->page->used++;
    op->page->ops[op->slot] = op;
    if (!op->queue->first_unchecked)
        op->queue->first_unchecked = op->tick;
    return (int32_t)(op->slot * (sizeof(struct fault) / sizeof(int64_t)));
}

struct backend_buffer *ot_fault_buffer(const struct queue *queue)
{
    return page_in_use(queue)->buffer;
}

/* The host's copy of its slot is up to date. */
static void settle(struct taint *op)
{
    struct fault fault = faults_of(op->page)[op->slot];
    if (op->state != TAINT_PENDING)
        return;
    op->bad_index = fault.index;
    op->axis_size = fault.size;
    ot_taint_settle(op, fault.size ? op : NULL);
}

static bool settle_page(struct fault_page *page, uint64_t finished)
{
    uint32_t first = page->settled, end = first;
    while (end < page->used && page->ops[end]->tick <= finished)
        end++;
    if (end == first)
        return true;
    if (!copy_slots(page, first, end - first, false))
        return false;
    bool has_fault = false;
    for (uint32_t i = first; i < end; i++) {
        settle(page->ops[i]);
        has_fault |= faults_of(page)[i].size != 0;
        faults_of(page)[i] = (struct fault){0};
    }
    if (has_fault && !copy_slots(page, first, end - first, true))
        return false;
    for (uint32_t i = first; i < end; i++)
        ot_taint_release(page->ops[i]);
    page->settled = end;
    if (end == page->used)
        page->used = page->settled = 0;
    return true;
}

static bool settle_queue(struct queue *queue)
{
    uint64_t first = queue->first_unchecked, finished = (uint64_t)queue->finished;
    if (!first || first > finished)
        return true;
    bool ok = true;
    struct fault_page *page;
    pthread_mutex_lock(&ot_taint_lock);
    DL_FOREACH (queue->fault_pages, page)
        if (!(ok = settle_page(page, finished)) || page->used)
            break;
    queue->first_unchecked = page ? page->ops[page->settled]->tick : 0;
    pthread_mutex_unlock(&ot_taint_lock);
    return ok;
}

bool ot_settle_finished_faults(void)
{
    bool ok = true;
    for (uint32_t i = 0; i < ot_queue_count; i++)
        ok = settle_queue(ot_queues[i]) && ok;
    return ok;
}

/* A page that must be downloaded is worth a look only when it is nearly full. */
void ot_poll_faults(struct queue *queue)
{
    uint32_t interval = page_in_use(queue)->host.buffer ? POLL_INTERVAL : FEWEST_SLOTS / 2;
    if (++queue->unpolled_faults < interval)
        return;
    queue->unpolled_faults = 0;
    ot_queue_has_finished(queue, queue_tick(queue), true);
    settle_queue(queue);
}

bool ot_faults_may_precede(const struct queue *queue)
{
    for (uint32_t i = 0; i < ot_queue_count; i++) {
        uint64_t first = ot_queues[i]->first_unchecked;
        if (first && first <= vclock_get(&queue->clock, i))
            return true;
    }
    return false;
}

struct taint *ot_find_failure(struct taint *taint, uint64_t last_complete)
{
    if (!taint)
        return NULL;
    pthread_mutex_lock(&ot_taint_lock);
    for (struct taint *op = ot_pending_ops(taint), *next; op; op = next) {
        next = op->next;
        if (op->page && copy_slots(op->page, op->slot, 1, false) &&
            (op->last_serial <= last_complete || faults_of(op->page)[op->slot].size))
            settle(op);
    }
    struct taint *failure = taint->failure;
    pthread_mutex_unlock(&ot_taint_lock);
    return failure;
}
