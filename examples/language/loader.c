#include "loader.h"

#include "input.h"

#include <inttypes.h>
#include <stdio.h>

/* A matrix is converted a piece at a time, so that loading needs little more memory than the
 * result. */
enum { PIECE_ELEMENTS = 1 << 18 };

struct stored {
    char name[128];
    optrace_dtype dtype;
    int64_t rows, columns;
};

struct loader open_loader(const char *folder, enum format format)
{
    struct loader loader = {
        .folder = folder, .file = optrace_safetensors_open(folder), .format = format};
    stop_on_library_error();
    return loader;
}

void close_loader(struct loader *loader)
{
    optrace_free(loader->staged);
    optrace_free_safetensors(loader->file);
    optrace_device_synchronize();
    optrace_empty_cache();
    stop_on_library_error();
}

void set_prefix(struct loader *loader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(loader->prefix, sizeof loader->prefix, format, arguments);
    va_end(arguments);
}

bool has_weight(const struct loader *loader, const char *name)
{
    return optrace_safetensors_has(loader->file, name);
}

/* A vector has no columns. In a fake scope a load reads nothing. */
static struct stored find(const struct loader *loader, const char *name, const char *suffix,
                          int64_t rows, int64_t columns)
{
    struct stored stored = {.rows = rows, .columns = columns};
    snprintf(stored.name, sizeof stored.name, "%s%s.%s", loader->prefix, name, suffix);
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor t = optrace_safetensors_load(loader->file, stored.name);
    optrace_exit(fake);
    stop_on_library_error();
    stored.dtype = optrace_dtype_of(t);
    if (optrace_rank(t) != (columns ? 2 : 1) || optrace_size(t, 0) != rows ||
        (columns && optrace_size(t, 1) != columns))
        refuse("%s: '%s' does not have the shape that config.json implies, [%" PRId64 "%s%.0" PRId64
               "]",
               loader->folder, stored.name, rows, columns ? ", " : "", columns);
    if (stored.dtype != OPTRACE_F32 && stored.dtype != OPTRACE_F16 && stored.dtype != OPTRACE_BF16)
        refuse("%s: '%s' is not stored in f32, f16 or bf16", loader->folder, stored.name);
    optrace_free(t);
    return stored;
}

static int64_t total_rows(const struct part *parts)
{
    int64_t rows = 0;
    for (; parts->name; parts++)
        rows += parts->rows;
    return rows;
}

optrace_tensor load_vector(struct loader *loader, const struct part *parts, const char *suffix)
{
    optrace_tensor vector = optrace_empty(OPTRACE_F32, DIMS(total_rows(parts)));
    optrace_scope arena = optrace_enter_arena();
    for (int64_t row = 0; parts->name; row += parts++->rows) {
        struct stored stored = find(loader, parts->name, suffix, parts->rows, 0);
        optrace_tensor place = optrace_narrow(vector, 0, row, parts->rows);
        if (stored.dtype == OPTRACE_F32)
            optrace_safetensors_read(loader->file, stored.name, 0, place);
        else
            optrace_copy(place, optrace_safetensors_load(loader->file, stored.name));
    }
    optrace_exit(arena);
    loader->bytes += bytes_of(vector);
    return vector;
}

static enum format format_of(optrace_dtype dtype)
{
    return dtype == OPTRACE_F32 ? FORMAT_F32 : dtype == OPTRACE_F16 ? FORMAT_F16 : FORMAT_BF16;
}

/* Rows that are no whole blocks stay in floats. */
static enum format format_for(enum format wanted, const struct stored *stored, int64_t columns)
{
    if (wanted == AS_STORED)
        return format_of(stored->dtype);
    return wanted >= FORMAT_Q8 && columns % BLOCK ? FORMAT_F16 : wanted;
}

static void make_room_to_stage(struct loader *loader, optrace_dtype dtype, int64_t elements)
{
    if (loader->staged.id && optrace_dtype_of(loader->staged) == dtype &&
        optrace_numel(loader->staged) >= elements)
        return;
    optrace_free(loader->staged);
    loader->staged =
        optrace_empty(dtype, DIMS(elements > PIECE_ELEMENTS ? elements : PIECE_ELEMENTS));
}

/* A transposed matrix is the whole of the result. */
static void convert(struct loader *loader, const struct stored *stored, struct matrix matrix,
                    int64_t first_row, bool transposes)
{
    int64_t step = PIECE_ELEMENTS / stored->columns / BLOCK * BLOCK;
    step = step ? step : BLOCK;
    make_room_to_stage(loader, stored->dtype, step * stored->columns);
    for (int64_t done = 0; done < stored->rows && !optrace_error(); done += step) {
        int64_t rows = stored->rows - done < step ? stored->rows - done : step;
        optrace_scope arena = optrace_enter_arena();
        optrace_tensor piece =
            optrace_reshape(optrace_narrow(loader->staged, 0, 0, rows * stored->columns),
                            DIMS(rows, stored->columns));
        optrace_safetensors_read(loader->file, stored->name, done, piece);
        optrace_scope trace = optrace_enter_trace("convert");
        if (transposes)
            store_in_matrix(matrix, 0, done, optrace_transpose(piece, 0, 1));
        else
            store_in_matrix(matrix, first_row + done, 0, piece);
        optrace_exit(trace);
        optrace_exit(arena);
    }
}

static struct matrix counted(struct loader *loader, struct matrix matrix)
{
    loader->bytes += bytes_of(matrix.values) + bytes_of(matrix.scales);
    stop_on_library_error();
    return matrix;
}

static struct matrix load_stacked(struct loader *loader, enum format format,
                                  const struct part *parts, int64_t columns)
{
    struct stored first = find(loader, parts->name, "weight", parts->rows, columns);
    format = format_for(format, &first, columns);
    struct matrix matrix = new_matrix(format, total_rows(parts), columns);
    for (int64_t row = 0; parts->name; row += parts++->rows) {
        struct stored stored = find(loader, parts->name, "weight", parts->rows, columns);
        if (format != format_of(stored.dtype)) {
            convert(loader, &stored, matrix, row, false);
            continue;
        }
        optrace_tensor place = optrace_narrow(matrix.values, 0, row, parts->rows);
        optrace_safetensors_read(loader->file, stored.name, 0, place);
        optrace_free(place);
    }
    return counted(loader, matrix);
}

struct matrix load_matrix(struct loader *loader, const struct part *parts, int64_t columns)
{
    return load_stacked(loader, loader->format, parts, columns);
}

static struct matrix load_table(struct loader *loader, struct part part, int64_t columns)
{
    enum format format = loader->format == FORMAT_Q4 ? FORMAT_Q8 : loader->format;
    return load_stacked(loader, format, (struct part[]){part, {0}}, columns);
}

/* A file may hold tied matrices under either name. If it has both, transformers uses both. */
struct matrix load_embedding(struct loader *loader, struct part part, int64_t columns, bool is_tied,
                             struct matrix *output)
{
    char name[sizeof loader->prefix + 64];
    snprintf(name, sizeof name, "%s%s.weight", loader->prefix, part.name);
    bool has_output = !is_tied || has_weight(loader, "lm_head.weight");
    bool has_own = !is_tied || !has_output || has_weight(loader, name);
    struct matrix embedding = has_own ? load_table(loader, part, columns) : (struct matrix){0};
    set_prefix(loader, "%s", "");
    *output =
        has_output ? load_table(loader, (struct part){"lm_head", part.rows}, columns) : embedding;
    return has_own ? embedding : *output;
}

struct matrix load_as_stored(struct loader *loader, struct part part, int64_t columns)
{
    return load_stacked(loader, AS_STORED, (struct part[]){part, {0}}, columns);
}

struct matrix load_transposed(struct loader *loader, struct part part, int64_t columns)
{
    struct stored stored = find(loader, part.name, "weight", columns, part.rows);
    enum format format = format_for(loader->format, &stored, columns);
    if (format == format_of(stored.dtype)) {
        optrace_tensor whole = optrace_safetensors_load(loader->file, stored.name);
        return counted(loader, (struct matrix){.values = optrace_transpose(whole, 0, 1)});
    }
    struct matrix matrix = new_matrix(format, part.rows, columns);
    convert(loader, &stored, matrix, 0, true);
    return counted(loader, matrix);
}
