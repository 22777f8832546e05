/* Copies Fortran's arrays to and from tensors. A whole array of a kind that has a dtype goes
 * straight to the library. Any other is first packed, in its own order. */
#include "binding.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct layout {
    optrace_dtype dtype;
    size_t bytes; /* of one element of that dtype */
    size_t count;
    int64_t shape[CFI_MAX_RANK];
    bool is_direct;
};

static bool is_contiguous(const CFI_cdesc_t *array)
{
    CFI_index_t step = (CFI_index_t)array->elem_len;
    for (int axis = 0; axis < array->rank; step *= array->dim[axis++].extent)
        if (array->dim[axis].extent > 1 && array->dim[axis].sm != step)
            return false;
    return true;
}

static bool find_layout(struct call *call, const CFI_cdesc_t *array, struct layout *layout)
{
    size_t bytes = array->elem_len;
    switch (ot_fortran_category(array)) {
    case LOGICAL:
        *layout = (struct layout){.dtype = OPTRACE_BOOL, .bytes = 1};
        break;
    case INTEGER:
        *layout = bytes == 1   ? (struct layout){.dtype = OPTRACE_I8, .bytes = 1}
                  : bytes <= 4 ? (struct layout){.dtype = OPTRACE_I32, .bytes = 4}
                               : (struct layout){.dtype = OPTRACE_I64, .bytes = 8};
        break;
    case REAL:
        *layout = bytes == 4 ? (struct layout){.dtype = OPTRACE_F32, .bytes = 4}
                             : (struct layout){.dtype = OPTRACE_F64, .bytes = 8};
        break;
    default:
        ot_fortran_fail(call, "bad_dtype", "the array must be real, integer or logical");
        return false;
    }
    for (int axis = 0; axis < array->rank; axis++) {
        CFI_index_t extent = array->dim[axis].extent;
        layout->shape[array->rank - 1 - axis] = extent > 0 ? extent : 0;
    }
    layout->count = ot_fortran_element_count(array);
    layout->is_direct = !layout->count || (layout->bytes == bytes && is_contiguous(array));
    if (layout->count && !array->base_addr)
        ot_fortran_fail(call, "bad_argument", "the array is not allocated");
    return array->base_addr || !layout->count;
}

static bool pack_element(const CFI_cdesc_t *array, const void *element, size_t bytes, void *packed)
{
    int64_t whole;
    if (bytes == array->elem_len)
        memcpy(packed, element, bytes);
    else if (ot_fortran_category(array) == REAL)
        *(double *)packed = ot_fortran_load_real(element, array->type);
    else if (ot_fortran_load_whole(element, array->elem_len, &whole))
        ot_fortran_store_whole(packed, bytes,
                               ot_fortran_category(array) == LOGICAL ? !!whole : whole);
    else
        return false;
    return true;
}

static void unpack_element(const CFI_cdesc_t *array, void *element, size_t bytes,
                           const void *packed)
{
    int64_t whole;
    if (bytes == array->elem_len)
        memcpy(element, packed, bytes);
    else if (ot_fortran_category(array) == REAL)
        ot_fortran_store_real(element, array->type, *(const double *)packed);
    else if (ot_fortran_load_whole(packed, bytes, &whole))
        ot_fortran_store_whole(element, array->elem_len, whole);
}

/* Goes column by column, since finding an element from its position takes divisions. */
static bool move_elements(const CFI_cdesc_t *array, const struct layout *layout, char *packed,
                          bool is_packing)
{
    size_t rows = array->rank ? (size_t)array->dim[0].extent : 1, bytes = layout->bytes;
    CFI_index_t step = array->rank ? array->dim[0].sm : 0;
    for (size_t first = 0; first < layout->count; first += rows) {
        char *column = ot_fortran_element(array, first), *to = packed + first * bytes;
        if (bytes == array->elem_len && step == (CFI_index_t)bytes) {
            memcpy(is_packing ? to : column, is_packing ? column : to, rows * bytes);
            continue;
        }
        for (size_t row = 0; row < rows; row++) {
            char *element = column + (CFI_index_t)row * step;
            if (!is_packing)
                unpack_element(array, element, bytes, to + row * bytes);
            else if (!pack_element(array, element, bytes, to + row * bytes))
                return false;
        }
    }
    return true;
}

optrace_tensor ot_fortran_upload(struct call *call, const CFI_cdesc_t *array)
{
    struct layout layout;
    if (!find_layout(call, array, &layout))
        return (optrace_tensor){0};
    size_t bytes = layout.count * layout.bytes;
    void *data = layout.is_direct ? array->base_addr : ot_fortran_allocate(call, bytes);
    if (!layout.is_direct && data && !move_elements(array, &layout, data, true))
        ot_fortran_fail(call, "bad_argument", "an element does not fit in 64 bits");
    optrace_tensor tensor = optrace_empty(layout.dtype, array->rank, layout.shape);
    if (optrace_write(tensor, data, bytes) == OPTRACE_OK)
        return tensor;
    optrace_free(tensor);
    return (optrace_tensor){0};
}

EXPORTED optrace_tensor optrace_fortran_from_array(const CFI_cdesc_t *array)
{
    BEGIN_CALL("optrace_from_array");
    optrace_tensor tensor = ot_fortran_upload(&call, array);
    END_CALL();
    return tensor;
}

struct shape_text {
    char text[24 * CFI_MAX_RANK];
};

/* In C's order and brackets, as the library's messages are. */
static struct shape_text describe(int rank, const int64_t *shape)
{
    struct shape_text shown = {""};
    for (int axis = 0, length = 0; axis < rank; axis++)
        length += snprintf(shown.text + length, sizeof shown.text - (size_t)length, "%s%" PRId64,
                           length ? ", " : "", shape[axis]);
    return shown;
}

static bool check_shapes(struct call *call, optrace_tensor t, int rank, const int64_t *shape)
{
    int64_t own[OPTRACE_MAX_RANK];
    int own_rank = optrace_rank(t), at = 0;
    for (int axis = 0; axis < own_rank; axis++)
        own[axis] = optrace_size(t, axis);
    bool agree = true;
    for (int axis = 0; axis <= own_rank; axis++) {
        while (at < rank && shape[at] == 1)
            at++;
        if (axis == own_rank)
            agree = agree && at == rank;
        else if (own[axis] != 1)
            agree = agree && at < rank && shape[at++] == own[axis];
    }
    if (!agree)
        ot_fortran_fail(call, "shape_mismatch", "the tensor has the shape [%s], but the array [%s]",
                        describe(own_rank, own).text, describe(rank, shape).text);
    return agree;
}

static void download(struct call *call, optrace_tensor t, const CFI_cdesc_t *array)
{
    struct layout layout;
    if (!find_layout(call, array, &layout) || !check_shapes(call, t, array->rank, layout.shape))
        return;
    /* A bool's byte may be anything but 0, and a logical's must be 1. */
    if (layout.dtype == OPTRACE_BOOL)
        t = ot_fortran_hold(call, optrace_logical_or(t, t));
    else if (optrace_dtype_of(t) != layout.dtype)
        t = ot_fortran_hold(call, optrace_cast(t, layout.dtype));
    size_t bytes = layout.count * layout.bytes;
    void *data = layout.is_direct ? array->base_addr : ot_fortran_allocate(call, bytes);
    if (optrace_read(t, data, bytes) == OPTRACE_OK && !layout.is_direct)
        move_elements(array, &layout, data, false);
}

EXPORTED void optrace_fortran_to_array(optrace_tensor t, const CFI_cdesc_t *array)
{
    BEGIN_CALL("optrace_to_array");
    download(&call, t, array);
    END_CALL();
}
