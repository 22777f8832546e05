/* Planning prints kernels. With vsnprintf alone, a plan of ten ops takes 40% more instructions. */
#ifndef OT_CORE_PLAIN_FORMAT_H
#define OT_CORE_PLAIN_FORMAT_H

#include <stdarg.h>
#include <stddef.h>

/* As vsnprintf, for %s, %d, %u, %ld, %c and %% alone. It gives -1 for any other conversion. */
int ot_format_plainly(char *buffer, size_t bytes, const char *format, va_list arguments);

#endif
