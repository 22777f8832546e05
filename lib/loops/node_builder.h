/* Builds the loops of a node whose class has an algorithm of its own, such as a scan or a sort.
 * The algorithm says where and when each argument is read or written, through a port. Reading an
 * operand computes the nodes that have been inlined into it. */
#ifndef OT_LOOPS_NODE_BUILDER_H
#define OT_LOOPS_NODE_BUILDER_H

#include "loops/builder.h"
#include "schedule/chooser.h"

struct port;

struct node_builder {
    struct builder base; /* its nest has one axis, and no values or accesses */
    const struct node *node;
    const struct argument_body *arguments; /* the operands, then the results */
    struct port *ports;
};

/* `own` is the class's part of the schedule: plain data, which starts zeroed. */
struct algorithm_loops {
    size_t own_bytes;
    void (*choose)(struct chooser *chooser, const struct node *node, void *own);
    /* It must show all that decides in which order terms are added. */
    void (*print)(const void *own, struct text *out);
    void (*build)(struct node_builder *builder, const void *own, loop_ref task);
};

/* The loops must be released even after a failure. */
bool ot_build_node_loops(struct node_builder *builder, const struct algorithm_loops *algorithm,
                         const void *own);

/* The shape is that of the view, perhaps with neighbouring axes merged or axes of 1 added; null
 * stands for the view's own. A port lasts as long as the builder. After a failure it is null,
 * which the functions below accept. */
struct port *ot_open_operand(struct node_builder *builder, int position, int rank,
                             const struct size *shape);
struct port *ot_open_result(struct node_builder *builder, int position, int rank,
                            const struct size *shape);

/* Elements have their computed dtype, and indices must be in range. A read of a result sees the
 * earlier writes. Of `lanes` neighbours along an axis, only the first `count` are touched. A value
 * that does not vary along that axis may be read as a scalar. */
loop_ref ot_read(struct port *port, const loop_ref *indices);
loop_ref ot_read_lanes(struct port *port, const loop_ref *indices, int axis, int lanes,
                       loop_ref count);
void ot_write(struct port *port, const loop_ref *indices, loop_ref value);
void ot_write_lanes(struct port *port, const loop_ref *indices, int axis, int lanes, loop_ref count,
                    loop_ref value);

/* On a CPU, starts to fetch what a read there would load in order. The indices may be past the end.
 */
void ot_fetch_ahead(struct port *port, const loop_ref *indices);

/* To the first element of a view. An operand must be one that its class keeps in memory. */
loop_ref ot_operand_pointer(struct node_builder *builder, int position);
loop_ref ot_result_pointer(struct node_builder *builder, int position);

/* One of the parts into which a size is cut. */
struct tile {
    loop_ref number, begin, end;
};

/* Takes the tile's number from `*task`, as its lowest digit. */
struct tile ot_take_tile(struct builder *builder, loop_ref *task, struct size size,
                         struct size tile);
/* Turns an integer that is known to be in range into an index. */
loop_ref ot_as_index(struct loops *loops, loop_ref integer);

/* For an op whose bad indices fail. `index` and `size` are ordinary i64 values. */
void ot_check_index(struct node_builder *builder, loop_ref is_bad, loop_ref index, loop_ref size);

#endif
