/* DLPack import and export, against a producer and a consumer that use the driver directly. */
#include "interop/driver.h"

#include <optrace_dlpack.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

struct product {
    DLManagedTensor managed;
    int64_t shape[2], strides[2];
    atomic_int deletions;
};

static void *queue;
static DLDeviceType device_type;

static void count_deletion(DLManagedTensor *managed)
{
    ((struct product *)managed->manager_ctx)->deletions++;
}

/* A vector of floats, until the test changes it. */
static DLTensor *produce(struct product *product, DLDeviceType type, void *data, size_t offset)
{
    *product = (struct product){.managed = {.dl_tensor = {.data = data,
                                                          .device = {type, 0},
                                                          .ndim = 1,
                                                          .dtype = {kDLFloat, 32, 1},
                                                          .shape = product->shape,
                                                          .byte_offset = offset},
                                            .manager_ctx = product,
                                            .deleter = count_deletion},
                                .shape = {LENGTH}};
    return &product->managed.dl_tensor;
}

static bool is_deleted_once(struct product *product)
{
    for (int i = 0; i < 10000 && !product->deletions; i++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return product->deletions == 1;
}

static void test_import(void)
{
    static struct product low, high;
    void *buffer = driver->buffer_new((size_t)2 * VECTOR_BYTES);
    produce(&low, device_type, buffer, 0);
    produce(&high, device_type, buffer, VECTOR_BYTES);
    driver->put(queue, (struct stretch){buffer, VECTOR_BYTES}, 1);
    optrace_tensor kept = optrace_from_dlpack(&low.managed), x = optrace_from_dlpack(&high.managed);
    expect(holds(x, 1), "a device's tensor is imported at its offset");
    optrace_tensor view = optrace_narrow(x, 0, 0, LENGTH);
    optrace_free(x);
    void *gate = driver->hold(queue);
    put(view, 2);
    optrace_free(view);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    bool was_early = high.deletions;
    driver->let_go(gate);
    expect(!was_early && is_deleted_once(&high), "its deleter waits for its views and their work");
    expect(stretch_holds(queue, (struct stretch){buffer, VECTOR_BYTES}, 2) && !low.deletions,
           "but not for another tensor of the same allocation");

    produce(&high, device_type, buffer, 0);
    optrace_scope trace = optrace_enter_trace("twice");
    put(optrace_from_dlpack(&high.managed), 3);
    optrace_tensor copy = optrace_keep(optrace_clone(kept));
    optrace_exit(trace);
    expect(holds(copy, 3), "two imports of the same bytes alias each other");
    optrace_free(copy);
    optrace_free(kept);
    expect(is_deleted_once(&low) && is_deleted_once(&high), "and each deleter is called once");
    driver->buffer_free(buffer);
}

static optrace_tensor held_by_producer;

static void meddle(DLManagedTensor *managed)
{
    optrace_free(held_by_producer);
    if (!vector(1).id && strcmp(optrace_error()->kind, "call_in_callback") == 0)
        count_deletion(managed);
}

/* A dead value gives the device no work, so the deleter runs while the trace is being ended. */
static void test_calls_in_deleter(void)
{
    static struct product product;
    static float values[LENGTH];
    produce(&product, kDLCPU, values, 0);
    product.managed.deleter = meddle;
    held_by_producer = vector(1);
    optrace_scope trace = optrace_enter_trace("deleter");
    optrace_copy(optrace_empty(OPTRACE_F32, SHAPE(LENGTH)), optrace_from_dlpack(&product.managed));
    optrace_tensor kept = optrace_keep(vector(2));
    optrace_exit(trace);
    expect(holds(kept, 2) && is_deleted_once(&product), "a deleter's calls are refused");
    optrace_free(held_by_producer);
    expect_error("stale_handle", "", "but for its frees");
}

static void test_host_import(void)
{
    static struct product product;
    static float matrix[2][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}};
    DLTensor *given = produce(&product, kDLCPU, matrix, sizeof(float));
    given->ndim = 2;
    given->strides = product.strides;
    memcpy(product.shape, (int64_t[]){3, 2}, sizeof product.shape);
    memcpy(product.strides, (int64_t[]){1, 4}, sizeof product.strides);
    optrace_tensor x = optrace_from_dlpack(&product.managed);
    float got[6] = {0};
    optrace_read(x, got, sizeof got);
    expect(got[0] == 1 && got[1] == 5 && got[4] == 3 && got[5] == 7 &&
               optrace_host_data(x, OPTRACE_ACCESS_READ) == &matrix[0][1],
           "a strided array of the host's is imported in place");
    optrace_free(x);
    expect(product.deletions == 1, "with no work queued, the free calls the deleter");

    product.strides[1] = 2;
    optrace_from_dlpack(&product.managed);
    expect_error("bad_argument", "overlap", "a sliding window is refused");
    product.strides[1] = -4;
    optrace_from_dlpack(&product.managed);
    expect_error("bad_argument", "negative", "so is a negative stride");
    product.strides[1] = INT64_MAX;
    optrace_from_dlpack(&product.managed);
    expect_error("bad_argument", "too large", "and a huge one");
    given->strides = NULL;
    given->dtype = (DLDataType){kDLUInt, 16, 1};
    optrace_from_dlpack(&product.managed);
    expect_error("bad_dtype", "16 bits", "and a dtype that we lack");
    given->dtype = (DLDataType){kDLFloat, 32, 1};
    given->device.device_type = kDLVulkan;
    optrace_from_dlpack(&product.managed);
    expect_error("bad_argument", "device type 7", "and a device");
    given->device.device_type = kDLCPU;
    optrace_scope fake = optrace_enter_fake();
    optrace_free(optrace_from_dlpack(&product.managed));
    optrace_exit(fake);
    expect(product.deletions == 1, "after a failure, or in a fake scope, it stays the caller's");
    given->data = NULL;
    product.shape[0] = 0;
    x = optrace_from_dlpack(&product.managed);
    expect(optrace_size(x, 1) == 2 && product.deletions == 2, "no elements need no memory");
    optrace_free(x);
}

static void test_export(void)
{
    optrace_scope trace = optrace_enter_trace("export");
    optrace_tensor whole = optrace_empty(OPTRACE_F32, SHAPE(2, LENGTH));
    optrace_tensor row = optrace_narrow(whole, 0, 1, 1);
    put(row, 4);
    DLManagedTensor *managed = optrace_to_dlpack(optrace_transpose(row, 0, 1));
    optrace_exit(trace);
    if (!expect(managed, "a view is exported from inside a trace"))
        return;
    const DLTensor *given = &managed->dl_tensor;
    expect(given->device.device_type == device_type && given->ndim == 2 &&
               given->shape[0] == LENGTH && given->shape[1] == 1 && given->strides[0] == 1,
           "with its device, shape and strides");
    optrace_free(optrace_zeros(OPTRACE_F32, SHAPE(2, LENGTH)));
    expect(stretch_holds(queue, (struct stretch){given->data, given->byte_offset}, 4),
           "its memory outlasts its handles");
    optrace_device_synchronize();
    optrace_empty_cache();
    struct counts before = counts_now();
    managed->deleter(managed);
    optrace_empty_cache();
    expect(counts_since(before).held < 0, "and comes back with the deleter");
}

static void test_dtypes(void)
{
    static const struct {
        optrace_dtype dtype;
        int code, bits;
    } types[] = {{OPTRACE_F32, 2, 32}, {OPTRACE_F64, 2, 64},  {OPTRACE_F16, 2, 16},
                 {OPTRACE_I32, 0, 32}, {OPTRACE_I64, 0, 64},  {OPTRACE_U8, 1, 8},
                 {OPTRACE_BOOL, 6, 8}, {OPTRACE_BF16, 4, 16}, {OPTRACE_I8, 0, 8}};
    bool right = true;
    optrace_scope arena = optrace_enter_arena();
    for (int i = 0; right && i < LIST_LENGTH(types); i++) {
        optrace_tensor t = optrace_empty_host(types[i].dtype, SHAPE(3));
        DLManagedTensor *managed = optrace_to_dlpack(t);
        if (!(right = managed))
            break;
        DLManagedTensor borrowed = {.dl_tensor = managed->dl_tensor};
        const DLTensor *given = &borrowed.dl_tensor;
        right = given->dtype.code == types[i].code && given->dtype.bits == types[i].bits &&
                given->device.device_type == kDLCPU &&
                optrace_dtype_of(optrace_from_dlpack(&borrowed)) == types[i].dtype;
        right &=
            optrace_host_data(optrace_from_dlpack(managed), OPTRACE_ACCESS_READ) == given->data;
    }
    optrace_exit(arena);
    expect(right, "every dtype has DLPack's code, and a host tensor makes the round trip in place");
}

static void count_versioned_deletion(struct DLManagedTensorVersioned *managed)
{
    ((struct product *)managed->manager_ctx)->deletions++;
}

static struct DLManagedTensorVersioned read_only(struct product *product, DLDeviceType type,
                                                 void *data)
{
    return (struct DLManagedTensorVersioned){.version = {1, 3},
                                             .manager_ctx = product,
                                             .deleter = count_versioned_deletion,
                                             .flags = DLPACK_FLAG_BITMASK_READ_ONLY,
                                             .dl_tensor = *produce(product, type, data, 0)};
}

static int clear(const optrace_invocation *call)
{
    memset(call->arguments[0].data, 0, VECTOR_BYTES);
    return 0;
}

static void test_read_only(void)
{
    static struct product product, twin;
    static float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = 5;
    static struct DLManagedTensorVersioned managed;
    managed = read_only(&product, kDLCPU, values);
    managed.version.major = 2;
    optrace_from_dlpack_versioned(&managed);
    expect_error("bad_argument", "DLPack 2.3", "a later major version is refused");
    managed.version.major = 1;

    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_from_dlpack_versioned(&managed);
    expect(holds(x, 5), "a read-only import can be read");
    put(optrace_narrow(x, 0, 1, 2), 1);
    bool refused = took_error("not_writable");
    optrace_host_data(x, OPTRACE_ACCESS_WRITE);
    refused &= took_error("not_writable");
    optrace_launch(optrace_define_host_function("clear(out x)", clear, NULL), 0, NULL, 1, &x);
    refused &= took_error("not_writable");
    expect(refused && holds(x, 5), "but not written, by a view, the host or a host function");
    optrace_to_dlpack(x);
    refused = took_error("not_writable");
    optrace_to_dlpack_versioned(x, OPTRACE_ACCESS_WRITE);
    expect(took_error("not_writable") && refused, "nor lent without its flag");

    produce(&twin, kDLCPU, values, 0);
    put(optrace_from_dlpack(&twin.managed), 6);
    expect(holds(x, 6), "another import of its memory can be written, and it sees that");
    optrace_exit(arena);
    expect(is_deleted_once(&product) && is_deleted_once(&twin), "each deleter is called once");
}

static void test_versioned_on_device(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = vector(3);
    struct DLManagedTensorVersioned *lent = optrace_to_dlpack_versioned(x, OPTRACE_ACCESS_READ);
    struct DLManagedTensorVersioned *given = optrace_to_dlpack_versioned(x, OPTRACE_ACCESS_WRITE);
    if (expect(lent && given && lent->version.major == 1 && given->flags == 0 &&
                   lent->flags == DLPACK_FLAG_BITMASK_READ_ONLY,
               "a versioned export has the flag of its access") &&
        lent) {
        struct DLManagedTensorVersioned passed_on = *lent;
        passed_on.deleter = NULL;
        optrace_tensor borrowed = optrace_from_dlpack_versioned(&passed_on);
        optrace_fill(borrowed, 1);
        expect_error("not_writable", "read-only", "the flag holds for a device's memory too");
        put(optrace_from_dlpack_versioned(given), 4);
        expect(holds(x, 4) && holds(borrowed, 4), "and our own export comes back as a view");
        lent->deleter(lent);
    }
    optrace_exit(arena);
}

int main(void)
{
    start_with_driver();
    driver->use_context(false);
    device_type = strcmp(driver->name, "cuda") == 0 ? kDLCUDA : kDLOpenCL;
    queue = driver->lend_queue(CURRENT);
    test_import();
    test_host_import();
    test_calls_in_deleter();
    test_export();
    test_dtypes();
    test_read_only();
    test_versioned_on_device();
    return tap_done();
}
