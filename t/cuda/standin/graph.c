/* Graphs of kernels. A launch runs its nodes in a random order that keeps their dependencies. */
#include "standin.h"

#include <stdlib.h>

struct CUgraphNode_st {
    struct object object;
    CUgraph graph;
    uint32_t index;
    struct call *call;
    size_t earlier_count;
    uint32_t earlier[];
};

struct CUgraph_st {
    struct object object;
    uint32_t count;
    CUgraphNode *nodes;
};

struct CUgraphExec_st {
    struct object object;
    CUgraph graph;
    uint32_t count;
    struct point last_launch;
    struct call *calls[];
};

struct graph_launch {
    struct command command;
    CUgraph graph;
    uint32_t count, left;
    struct call *calls[]; /* null once it has run */
};

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(!flags, INVALID_VALUE, "the flags must be 0");
    *phGraph = standin_new(GRAPH, sizeof **phGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hGraph, GRAPH);
    hGraph->object.kind = DEAD;
    for (uint32_t i = 0; i < hGraph->count; i++) {
        hGraph->nodes[i]->object.kind = DEAD;
        free(hGraph->nodes[i]->call);
    }
    return CUDA_SUCCESS;
}

static bool are_distinct_nodes_of(CUgraph graph, const CUgraphNode *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!standin_is(nodes[i], NODE) || nodes[i]->graph != graph)
            return false;
        for (size_t k = 0; k < i; k++)
            if (nodes[k] == nodes[i])
                return false;
    }
    return true;
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hGraph, GRAPH);
    REQUIRE(are_distinct_nodes_of(hGraph, dependencies, numDependencies), INVALID_VALUE,
            "a dependency is repeated, or is no node of this graph");
    struct call *call = NULL;
    CUresult result = standin_call_new(nodeParams, &call);
    if (!call)
        return result;
    CUgraphNode node = standin_new(NODE, sizeof *node + numDependencies * sizeof *node->earlier);
    node->graph = hGraph;
    node->index = hGraph->count;
    node->call = call;
    node->earlier_count = standin.drops_waits ? 0 : numDependencies;
    for (size_t i = 0; i < numDependencies; i++)
        node->earlier[i] = dependencies[i]->index;
    standin.tallies[TALLY_GRAPH_EDGES] += (int64_t)numDependencies;
    CUgraphNode *nodes = reallocarray((void *)hGraph->nodes, hGraph->count + 1, sizeof *nodes);
    if (!nodes)
        abort();
    hGraph->nodes = nodes;
    *phGraphNode = nodes[hGraph->count++] = node;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hGraph, GRAPH);
    REQUIRE(!flags, INVALID_VALUE, "no flag is modelled");
    CUgraphExec instance =
        standin_new(INSTANCE, sizeof *instance + hGraph->count * sizeof *instance->calls);
    instance->graph = hGraph;
    instance->count = hGraph->count;
    for (uint32_t i = 0; i < hGraph->count; i++)
        instance->calls[i] = standin_call_copy(hGraph->nodes[i]->call);
    standin.tallies[TALLY_GRAPHS_MADE]++;
    *phGraphExec = instance;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hGraphExec, INSTANCE);
    hGraphExec->object.kind = DEAD;
    for (uint32_t i = 0; i < hGraphExec->count; i++)
        free(hGraphExec->calls[i]);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hGraphExec, INSTANCE);
    REQUIRE_LIVE(hNode, NODE);
    REQUIRE(hNode->graph == hGraphExec->graph && hNode->index < hGraphExec->count, INVALID_VALUE,
            "the node is not in the instance");
    struct call *call = NULL;
    CUresult result = standin_call_new(nodeParams, &call);
    if (!call)
        return result;
    free(hGraphExec->calls[hNode->index]);
    hGraphExec->calls[hNode->index] = call;
    standin.tallies[TALLY_NODE_UPDATES]++;
    return CUDA_SUCCESS;
}

static bool is_ready(const struct graph_launch *launch, uint32_t index)
{
    CUgraphNode node = launch->graph->nodes[index];
    for (size_t i = 0; launch->calls[index] && i < node->earlier_count; i++)
        if (launch->calls[node->earlier[i]])
            return false;
    return launch->calls[index];
}

/* Later nodes are favoured, since the order in which they were added is sure to work. */
static enum progress run_graph(struct command *command)
{
    struct graph_launch *launch = (struct graph_launch *)command;
    if (!launch->left)
        return FINISHED;
    uint32_t index = standin_random(2) ? launch->count - 1 : standin_random(launch->count);
    while (!is_ready(launch, index))
        index = (index ? index : launch->count) - 1;
    standin_call_run(launch->calls[index]);
    launch->calls[index] = NULL;
    launch->left--;
    return MOVED;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hGraphExec, INSTANCE);
    REQUIRE_STREAM(hStream);
    uint32_t count = hGraphExec->count;
    struct graph_launch *launch = standin_alloc(sizeof *launch + count * sizeof *launch->calls);
    *launch = (struct graph_launch){
        {.run = run_graph, .after = hGraphExec->last_launch}, hGraphExec->graph, count, count};
    for (uint32_t i = 0; i < count; i++) {
        launch->calls[i] = standin_call_copy(hGraphExec->calls[i]);
        standin_call_arm(launch->calls[i]);
    }
    standin.tallies[TALLY_GRAPH_LAUNCHES]++;
    hGraphExec->last_launch = standin_enqueue(hStream, &launch->command);
    return CUDA_SUCCESS;
}
