/* Reads and writes the elements of a Fortran array of any kind, through its descriptor. */
#include "binding.h"

enum category ot_fortran_category(const CFI_cdesc_t *array)
{
    switch (array->type & CFI_type_mask) {
    case CFI_type_Logical:
        return LOGICAL;
    case CFI_type_Integer:
        return INTEGER;
    case CFI_type_Real:
        return REAL;
    default:
        return NO_NUMBER;
    }
}

size_t ot_fortran_element_count(const CFI_cdesc_t *array)
{
    size_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->dim[axis].extent > 0 ? (size_t)array->dim[axis].extent : 0;
    return count;
}

void *ot_fortran_element(const CFI_cdesc_t *array, size_t position)
{
    char *element = array->base_addr;
    for (int axis = 0; axis < array->rank; axis++) {
        size_t extent = (size_t)array->dim[axis].extent;
        element += (CFI_index_t)(position % extent) * array->dim[axis].sm;
        position /= extent;
    }
    return element;
}

__extension__ typedef __int128 widest_integer;

bool ot_fortran_load_whole(const void *element, size_t bytes, int64_t *whole)
{
    widest_integer value = bytes == 1   ? *(const int8_t *)element
                           : bytes == 2 ? *(const int16_t *)element
                           : bytes == 4 ? *(const int32_t *)element
                           : bytes == 8 ? *(const int64_t *)element
                                        : *(const widest_integer *)element;
    *whole = (int64_t)value;
    return *whole == value;
}

void ot_fortran_store_whole(void *element, size_t bytes, int64_t whole)
{
    if (bytes == 1)
        *(int8_t *)element = (int8_t)whole;
    else if (bytes == 2)
        *(int16_t *)element = (int16_t)whole;
    else if (bytes == 4)
        *(int32_t *)element = (int32_t)whole;
    else if (bytes == 8)
        *(int64_t *)element = whole;
    else
        *(widest_integer *)element = whole;
}

/* Where there is no such type, the widest real is a long double. */
#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 widest_real;
#else
typedef long double widest_real;
#endif

double ot_fortran_load_real(const void *element, CFI_type_t type)
{
    return type == CFI_type_float         ? *(const float *)element
           : type == CFI_type_double      ? *(const double *)element
           : type == CFI_type_long_double ? (double)*(const long double *)element
                                          : (double)*(const widest_real *)element;
}

void ot_fortran_store_real(void *element, CFI_type_t type, double real)
{
    if (type == CFI_type_float)
        *(float *)element = (float)real;
    else if (type == CFI_type_double)
        *(double *)element = real;
    else if (type == CFI_type_long_double)
        *(long double *)element = real;
    else
        *(widest_real *)element = real;
}
