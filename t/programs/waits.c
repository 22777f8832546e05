/* Orders a program's streams where they share a storage, and leaves them free elsewhere. */
#include <stdlib.h>

#include "programs/generator.h"

/* Times are statement numbers, plus one so that 0 means never. */
struct order {
    struct program *program;
    int storage[MAX_STATEMENTS];
    int last_use[MAX_STATEMENTS][STREAMS], last_write[MAX_STATEMENTS][STREAMS];
    int last_wait[STREAMS][STREAMS];
};

static void wait_for(struct order *order, int other, int time)
{
    struct program *program = order->program;
    int stream = program->stream;
    if (other == stream || time <= order->last_wait[stream][other])
        return;
    order->last_wait[stream][other] = program->count;
    if (time % 2) {
        emit(program, (struct statement){.kind = DO_wait_stream, .integers = {other}});
        return;
    }
    program->stream = other;
    emit(program, (struct statement){.kind = DO_record_event, .integers = {stream}});
    program->stream = stream;
    emit(program, (struct statement){.kind = DO_wait_event, .integers = {stream}});
}

static void wait_before(struct order *order, int storage, bool writes)
{
    for (int other = 0; other < STREAMS; other++)
        wait_for(order, other, (writes ? order->last_use : order->last_write)[storage][other]);
}

static void note_access(struct order *order, int storage, bool writes)
{
    int stream = order->program->stream;
    order->last_use[storage][stream] = order->program->count;
    if (writes)
        order->last_write[storage][stream] = order->program->count;
}

struct program *add_waits(struct program *racy)
{
    struct order *order = ref_allocate(0, sizeof *order);
    struct program *program = order->program = new_program(racy->seed);
    program->race_free = true;
    int renamed[MAX_STATEMENTS] = {0};
    for (int old = 0; old < racy->count; old++) {
        struct statement statement = racy->statements[old];
        bool is_view = racy->results[old].is_view;
        bool writes = statement.kind >= DO_fill && statement.kind <= DO_write;
        bool accesses = !is_view && statement.kind != DO_keep && statement.kind != DO_free;
        program->stream = statement.stream;
        for (int i = 0; i < statement.operand_count; i++) {
            statement.operands[i] = renamed[statement.operands[i]];
            if (accesses)
                wait_before(order, order->storage[statement.operands[i]], writes && i == 0);
        }
        int t = renamed[old] = emit(program, statement);
        order->storage[t] = is_view ? order->storage[statement.operands[0]] : t;
        for (int i = 0; accesses && i < statement.operand_count; i++)
            note_access(order, order->storage[statement.operands[i]], writes && i == 0);
        if (accesses && statement.kind != DO_input)
            note_access(order, t, true);
    }
    free(order);
    free_program(racy);
    return program;
}
