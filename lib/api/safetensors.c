/* Moves tensors between safetensors files and devices, a piece at a time, so that the host never
 * holds a second copy. */
#include "api/shared.h"

#include "api/call.h"
#include "api/dump.h"
#include "core/arithmetic.h"
#include "core/output_file.h"
#include "runtime/flow.h"
#include "runtime/synchronize.h"
#include "safetensors/reader.h"
#include "safetensors/writer.h"

#include <inttypes.h>
#include <string.h>

enum { PIECE_BYTES = 4 << 20 };

optrace_safetensors ot_op_safetensors_open(const char *path)
{
    struct safetensors *file = ot_safetensors_open(path);
    struct handle_slot *slot = file ? ot_handle_new(HANDLE_SAFETENSORS, file) : NULL;
    if (!slot)
        ot_safetensors_close(file);
    return (optrace_safetensors){slot ? handle_id(slot) : 0};
}

void ot_op_free_safetensors(optrace_safetensors file)
{
    struct safetensors *object =
        file.id ? ot_handle_get(file.id, HANDLE_SAFETENSORS, "file") : NULL;
    if (!object)
        return;
    ot_handle_retire(handle_slot_at(file.id));
    ot_safetensors_close(object);
}

int ot_op_safetensors_count(struct safetensors *file)
{
    return (int)file->tensors.count;
}

const char *ot_op_safetensors_name(struct safetensors *file, int index)
{
    if (index >= 0 && (uint32_t)index < file->tensors.count)
        return file->tensors.items[index].name;
    ot_fail(FAIL_ARGUMENT, "index is %d, but %s has %u tensors", index, file->path,
            file->tensors.count);
    return NULL;
}

bool ot_op_safetensors_has(struct safetensors *file, const char *name)
{
    return ot_find_stored(file->tensors.items, file->tensors.count, name);
}

/* A tensor's way to or from a file. */
struct passage {
    struct context *context;
    struct tensor *tensor;
    bool (*move)(struct passage *passage, struct tensor *piece, size_t bytes);
    void *buffer;
    const struct shard *source;
    int64_t position; /* in the source */
    int destination;
};

static int64_t bytes_in(const struct tensor *t, const struct geometry *part)
{
    return geometry_elements(part) * dtype_bytes(t->dtype);
}

static bool move_piece(struct passage *passage, const struct geometry *part)
{
    struct tensor *piece = ot_tensor_new_view(passage->context, passage->tensor, part);
    bool ok = piece && passage->move(passage, piece, (size_t)bytes_in(piece, part));
    ot_tensor_free(piece);
    return ok;
}

/* Cuts along `axis`, and along the later ones only where a single row is too large. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each axis */
static bool move_part(struct passage *passage, const struct geometry *whole, int axis)
{
    int64_t bytes = bytes_in(passage->tensor, whole);
    if (bytes <= PIECE_BYTES)
        return !bytes || move_piece(passage, whole);
    int64_t rows = whole->shape[axis], step = max_i64(PIECE_BYTES / (bytes / rows), 1);
    for (int64_t row = 0; row < rows; row += step) {
        struct geometry part = *whole;
        part.offset += row * whole->strides[axis];
        part.shape[axis] = min_i64(step, rows - row);
        if (!move_part(passage, &part, axis + 1))
            return false;
    }
    return true;
}

/* The pieces move at once, in a trace too, which would otherwise hold a copy of each. */
static bool move_tensor(struct passage *passage)
{
    struct context *context = passage->context;
    const struct handler *handler = context->ambient.handler;
    struct tensor *t = passage->tensor;
    passage->buffer = ot_alloc((size_t)min_i64(bytes_in(t, &t->geometry) + 1, PIECE_BYTES));
    context->ambient.handler = &ot_eager_handler;
    bool ok = passage->buffer && move_part(passage, &t->geometry, 0);
    context->ambient.handler = handler;
    ot_free(passage->buffer);
    return ok;
}

/* An upload to a busy stream would be staged, and the staged pieces would pile up. */
static bool load_piece(struct passage *passage, struct tensor *piece, size_t bytes)
{
    struct context *context = passage->context;
    if (!ot_shard_read(passage->source, passage->position, passage->buffer, bytes) ||
        !ot_await_stream(context->ambient.stream, true))
        return false;
    ot_op_write(context, piece, passage->buffer, bytes);
    if (!ot_recorder_flush(&context->recorder, NULL) || ot_failed())
        return false;
    passage->position += (int64_t)bytes;
    return true;
}

static void fill_from(struct context *context, struct tensor *dst,
                      const struct stored_tensor *stored, int64_t skipped_bytes)
{
    int64_t start = stored->start + skipped_bytes;
    struct passage passage = {.context = context,
                              .tensor = dst,
                              .move = load_piece,
                              .source = stored->shard,
                              .position = start};
    if (!context_is_real(context) || !ot_reach_device(context) || move_tensor(&passage) ||
        passage.position == start)
        return;
    struct lone_access written = ot_access_to(context, dst, true);
    ot_taint_half_written(written.storage, &written.region, written.origin);
}

optrace_tensor ot_op_safetensors_load(struct context *context, struct safetensors *file,
                                      const char *name)
{
    const struct stored_tensor *stored = ot_safetensors_get(file, name);
    optrace_tensor result =
        stored ? ot_op_empty(context, stored->dtype, stored->rank, stored->shape) : handle_of(NULL);
    if (ot_failed() || !stored)
        return result;
    fill_from(context, handle_slot_at(result.id)->object, stored, 0);
    ot_dump_as_new(context, OP_EMPTY, result.id);
    return result;
}

/* Each piece's write checks the rest. */
static bool check_fillable(const struct tensor *dst)
{
    return (dst->storage && (tensor_is_empty(dst) || !ot_geometry_repeats(&dst->geometry))) ||
           ot_fail(FAIL_NOT_WRITABLE, "'dst' is a scalar or an expanded view");
}

static bool check_rows(const struct stored_tensor *stored, int64_t first_row,
                       const struct tensor *dst)
{
    const struct geometry *view = &dst->geometry;
    bool fits = view->rank == stored->rank;
    for (int axis = 1; fits && axis < view->rank; axis++)
        fits = view->shape[axis] == stored->shape[axis];
    if (!fits || dst->dtype != stored->dtype)
        return ot_fail(fits ? FAIL_DTYPE : FAIL_SHAPE, "%s: '%.200s' is %s%s, but dst is %s%s",
                       stored->shard->path, stored->name, ot_dtype_name(stored->dtype),
                       SHAPE_OF(*stored), ot_dtype_name(dst->dtype), SHAPE_OF(*view));
    int64_t rows = view->rank ? view->shape[0] : 1, stored_rows = view->rank ? stored->shape[0] : 1;
    return (first_row >= 0 && first_row <= stored_rows - rows) ||
           ot_fail(FAIL_RANGE,
                   "%s: '%.200s' has %" PRId64 " rows, but dst takes %" PRId64 " from row %" PRId64,
                   stored->shard->path, stored->name, stored_rows, rows, first_row);
}

void ot_op_safetensors_read(struct context *context, struct safetensors *file, const char *name,
                            int64_t first_row, struct tensor *dst)
{
    const struct stored_tensor *stored = ot_safetensors_get(file, name);
    if (!stored || !check_fillable(dst) || !check_rows(stored, first_row, dst))
        return;
    fill_from(context, dst, stored, first_row ? stored->bytes / stored->shape[0] * first_row : 0);
    if (context->dumps)
        ot_dump_call(context, OP_WRITE, (union op_value[2]){{.handle = dst->handle.id}},
                     (union op_value){0});
}

static bool save_piece(struct passage *passage, struct tensor *piece, size_t bytes)
{
    ot_op_read(passage->context, piece, passage->buffer, bytes);
    return !ot_failed() && ot_append(passage->destination, passage->buffer, bytes);
}

static bool append_tensor(int file, const void *source)
{
    struct passage passage = {.context = current_context(),
                              .tensor = (struct tensor *)source,
                              .move = save_piece,
                              .destination = file};
    if (!passage.tensor->storage) {
        union number element;
        ot_number_store(passage.tensor->value, passage.tensor->dtype, &element);
        return ot_append(file, &element, (size_t)dtype_bytes(passage.tensor->dtype));
    }
    return ot_check_storage(&passage.context->recorder, passage.tensor->storage) &&
           ot_move_call(passage.context, passage.tensor->storage->runtime) && move_tensor(&passage);
}

/* The list's items are from ot_alloc. */
static bool list_saved(struct context *context, int count, const optrace_tensor *tensors,
                       const char *const *names, struct saved_tensors *saved)
{
    *saved = (struct saved_tensors){.append = append_tensor};
    if (count && !(ot_check_tensors(count, tensors, "tensors") && ot_check_pointer(names, "names")))
        return false;
    for (int i = 0; i < count; i++)
        if (!names[i])
            return ot_fail(FAIL_ARGUMENT, "'names[%d]' is NULL", i);
    if (!ot_reach_device(context))
        return ot_fail(FAIL_FAKE, "nothing can be saved inside a fake scope");
    saved->items = ot_alloc_zeroed((size_t)count + 1, sizeof *saved->items);
    for (int i = 0; saved->items && i < count; i++) {
        const struct tensor *t = tensor_of(tensors[i]);
        saved->items[saved->count++] =
            (struct saved_tensor){names[i], t->dtype, t->geometry.rank, t->geometry.shape, t};
    }
    return saved->items;
}

void ot_op_safetensors_save(struct context *context, const char *path, int count,
                            const optrace_tensor *tensors, const char *const *names)
{
    struct saved_tensors saved;
    if (ot_has_suffix(path, SAFETENSORS_INDEX_SUFFIX)) {
        ot_fail_with_hint(FAIL_ARGUMENT, "optrace_safetensors_save_shards writes an index",
                          "%s: this is the name of an index", path);
        return;
    }
    if (list_saved(context, count, tensors, names, &saved))
        ot_safetensors_write(path, &saved);
    ot_free(saved.items);
}

void ot_op_safetensors_save_shards(struct context *context, const char *index_path, int count,
                                   const optrace_tensor *tensors, const char *const *names,
                                   int64_t shard_bytes)
{
    struct saved_tensors saved;
    if (shard_bytes < 1) {
        ot_fail(FAIL_ARGUMENT, "shard_bytes is %" PRId64 ", and must be positive", shard_bytes);
        return;
    }
    if (list_saved(context, count, tensors, names, &saved))
        ot_safetensors_write_shards(index_path, &saved, shard_bytes);
    ot_free(saved.items);
}
