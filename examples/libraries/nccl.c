/* NCCL's all-reduce as a native call, over the machine's GPUs, with a thread for each. */
#include <optrace.h>

#include <nccl.h>
#include <pthread.h>
#include <stdio.h>

enum { MAX_GPUS = 16, LENGTH = 1024, ROUNDS = 4 };

struct gpu {
    int ordinal, count;
    ncclComm_t comm;
    pthread_t thread;
    bool is_right;
};

static int all_reduce(const optrace_invocation *call)
{
    const struct gpu *gpu = call->user;
    const optrace_argument *t = call->arguments;
    ncclResult_t result = ncclAllReduce(t->data, t->data, (size_t)t->numel, ncclFloat, ncclSum,
                                        gpu->comm, call->stream);
    if (result != ncclSuccess)
        snprintf(call->reason, call->reason_bytes, "%s", ncclGetErrorString(result));
    return (int)result;
}

static void *run(void *argument)
{
    struct gpu *gpu = argument;
    char device[32];
    snprintf(device, sizeof device, "cuda:%d", gpu->ordinal);
    optrace_scope on_device = optrace_enter_device(device), arena = optrace_enter_arena();
    optrace_kernel sum = optrace_define_native_call("all_reduce(inout f32 t)", all_reduce, gpu);
    optrace_tensor t = optrace_empty(OPTRACE_F32, 1, (int64_t[]){LENGTH});
    gpu->is_right = true;
    for (int round = 1; round <= ROUNDS; round++) {
        float got[LENGTH] = {0};
        optrace_scope trace = optrace_enter_trace("sum");
        optrace_fill(t, round * (gpu->ordinal + 1));
        optrace_launch(sum, 0, NULL, 1, &t);
        optrace_exit(trace);
        optrace_read(t, got, sizeof got);
        for (int i = 0; i < LENGTH; i++)
            gpu->is_right &= 2 * got[i] == (float)(round * gpu->count * (gpu->count + 1));
    }
    optrace_free_kernel(sum);
    optrace_exit(arena);
    optrace_exit(on_device);
    if (optrace_error())
        fprintf(stderr, "%s: %s\n", optrace_error()->kind, optrace_error()->message);
    return NULL;
}

int main(void)
{
    struct gpu gpus[MAX_GPUS];
    ncclComm_t comms[MAX_GPUS];
    int count = optrace_device_count("cuda"), right = 0;
    count = count < MAX_GPUS ? count : MAX_GPUS;
    if (count < 1) {
        fputs("no_device: there is no CUDA device\n", stderr);
        return 1;
    }
    ncclResult_t result = ncclCommInitAll(comms, count, NULL);
    if (result != ncclSuccess) {
        fprintf(stderr, "NCCL did not start: %s\n", ncclGetErrorString(result));
        return 1;
    }
    for (int i = 0; i < count; i++) {
        gpus[i] = (struct gpu){.ordinal = i, .count = count, .comm = comms[i]};
        if (pthread_create(&gpus[i].thread, NULL, run, &gpus[i]) != 0)
            return 1;
    }
    for (int i = 0; i < count; i++) {
        pthread_join(gpus[i].thread, NULL);
        right += gpus[i].is_right;
    }
    for (int i = 0; i < count; i++)
        ncclCommDestroy(comms[i]);
    printf("%d sums: right on %d of %d GPUs\n", ROUNDS, right, count);
    return right != count;
}
