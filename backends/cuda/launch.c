/* Launches kernels, alone or as the nodes of a graph. */
#include "cuda_backend.h"

#include <string.h>

struct graph_node {
    CUgraphNode handle;
    CUfunction function; /* null while the node's arguments are not known */
    uint32_t groups, group_size;
    ARRAY(CUdeviceptr) addresses;
    ARRAY(unsigned char) values;
};

/* The definition stays, because its nodes name those of the instance. */
struct backend_graph {
    struct cuda_device *device;
    CUgraph definition;
    CUgraphExec instance; /* null until the first launch */
    ARRAY(struct graph_node) nodes;
    struct argument_list arguments;
};

static unsigned at_least_one(uint32_t count)
{
    return count ? count : 1;
}

/* A block gets more than 48 KiB in all only if its function has asked for it. */
static bool allow_shared_bytes(struct backend_kernel *kernel, uint32_t bytes)
{
    int declared = 0;
    if (bytes <= kernel->shared_bytes)
        return true;
    if (!CUDA(cuFuncGetAttribute, &declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function))
        return false;
    int64_t total = (int64_t)declared + bytes;
    if (total > kernel->device->max_shared_bytes)
        return ot_fail(
            FAIL_LIMIT, "the kernel needs %lld bytes of shared memory, but a block of %s has %d",
            (long long)total, kernel->device->base.info.model, kernel->device->max_shared_bytes);
    if (!CUDA(cuFuncSetAttribute, kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              (int)bytes))
        return false;
    kernel->shared_bytes = bytes;
    return true;
}

static bool describe(const struct launch *launch, struct argument_list *arguments,
                     CUDA_KERNEL_NODE_PARAMS *parameters)
{
    if (!allow_shared_bytes(launch->kernel, launch->shared_bytes) ||
        !ARRAY_RESERVE(arguments->pointers, launch->buffer_count + 1))
        return false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        arguments->pointers.items[i] = &launch->buffers[i]->address;
    arguments->pointers.items[launch->buffer_count] = (void *)launch->values;
    *parameters = (CUDA_KERNEL_NODE_PARAMS){.func = launch->kernel->function,
                                            .gridDimX = launch->groups,
                                            .gridDimY = at_least_one(launch->y.groups),
                                            .gridDimZ = at_least_one(launch->z.groups),
                                            .blockDimX = launch->group_size,
                                            .blockDimY = at_least_one(launch->y.group_size),
                                            .blockDimZ = at_least_one(launch->z.group_size),
                                            .sharedMemBytes = launch->shared_bytes,
                                            .kernelParams = arguments->pointers.items};
    return true;
}

bool ot_cuda_launch(struct backend_queue *queue, const struct launch *launch)
{
    CUDA_KERNEL_NODE_PARAMS call;
    return describe(launch, &queue->arguments, &call) && ot_cuda_begin_command(queue) &&
           CUDA(cuLaunchKernel, call.func, call.gridDimX, call.gridDimY, call.gridDimZ,
                call.blockDimX, call.blockDimY, call.blockDimZ, call.sharedMemBytes, queue->stream,
                call.kernelParams, NULL);
}

struct backend_graph *ot_cuda_graph_new(struct cuda_device *device)
{
    struct backend_graph *graph = ot_alloc_zeroed(1, sizeof *graph);
    if (!graph || !CUDA(cuGraphCreate, &graph->definition, 0)) {
        ot_free(graph);
        return NULL;
    }
    graph->device = device;
    return graph;
}

struct cuda_device *ot_cuda_graph_device(const struct backend_graph *graph)
{
    return graph->device;
}

static bool remember(struct graph_node *node, const struct launch *launch)
{
    node->function = NULL;
    node->addresses.count = node->values.count = 0;
    if (!ARRAY_RESERVE(node->addresses, launch->buffer_count) ||
        !ARRAY_RESERVE(node->values, launch->value_bytes))
        return false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        node->addresses.items[i] = launch->buffers[i]->address;
    if (launch->value_bytes)
        memcpy(node->values.items, launch->values, launch->value_bytes);
    node->function = launch->kernel->function;
    node->groups = launch->groups;
    node->group_size = launch->group_size;
    return true;
}

bool ot_cuda_graph_has(const struct backend_graph *graph, uint32_t index,
                       const struct launch *launch)
{
    const struct graph_node *node = &graph->nodes.items[index];
    if (node->function != launch->kernel->function || node->groups != launch->groups ||
        node->group_size != launch->group_size)
        return false;
    for (uint32_t i = 0; i < launch->buffer_count; i++)
        if (node->addresses.items[i] != launch->buffers[i]->address)
            return false;
    return !launch->value_bytes ||
           memcmp(node->values.items, launch->values, launch->value_bytes) == 0;
}

bool ot_cuda_graph_add(struct backend_graph *graph, const struct launch *launch,
                       const uint32_t *after, uint32_t after_count)
{
    ARRAY(CUgraphNode) earlier = {0};
    CUDA_KERNEL_NODE_PARAMS parameters;
    CUgraphNode handle;
    bool ok = describe(launch, &graph->arguments, &parameters);
    for (uint32_t i = 0; ok && i < after_count; i++)
        ok = ARRAY_PUSH(earlier, graph->nodes.items[after[i]].handle);
    ok = ok &&
         CUDA(cuGraphAddKernelNode, &handle, graph->definition, earlier.items, earlier.count,
              &parameters) &&
         ARRAY_PUSH(graph->nodes, (struct graph_node){.handle = handle}) &&
         remember(&graph->nodes.items[graph->nodes.count - 1], launch);
    ARRAY_RELEASE(earlier);
    return ok;
}

static bool instantiate(struct backend_graph *graph)
{
    CUgraphExec instance;
    if (!graph->instance && CUDA(cuGraphInstantiateWithFlags, &instance, graph->definition, 0))
        graph->instance = instance;
    return graph->instance;
}

/* Launches that are already queued keep their arguments. */
bool ot_cuda_graph_update(struct backend_graph *graph, uint32_t index, const struct launch *launch)
{
    struct graph_node *node = &graph->nodes.items[index];
    CUDA_KERNEL_NODE_PARAMS parameters;
    return instantiate(graph) && describe(launch, &graph->arguments, &parameters) &&
           CUDA(cuGraphExecKernelNodeSetParams, graph->instance, node->handle, &parameters) &&
           remember(node, launch);
}

bool ot_cuda_graph_launch(struct backend_queue *queue, struct backend_graph *graph)
{
    return instantiate(graph) && ot_cuda_begin_command(queue) &&
           CUDA(cuGraphLaunch, graph->instance, queue->stream);
}

/* The driver frees an instance that is in flight when it has finished. */
void ot_cuda_graph_release(struct backend_graph *graph)
{
    if (graph->instance)
        ot_cuda.cuGraphExecDestroy(graph->instance);
    ot_cuda.cuGraphDestroy(graph->definition);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        ARRAY_RELEASE(graph->nodes.items[i].addresses);
        ARRAY_RELEASE(graph->nodes.items[i].values);
    }
    ARRAY_RELEASE(graph->nodes);
    ARRAY_RELEASE(graph->arguments.pointers);
    ot_free(graph);
}
