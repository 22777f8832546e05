/* Finds the program's own frame above the ICD loader's. */
#include "layer.h"

#include <execinfo.h>
#include <link.h>
#include <string.h>

static int find_segment(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    /* A loader that is linked into the program cannot be told from it. */
    if (!strstr(object->dlpi_name, "OpenCL"))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && *(uintptr_t *)address - start < segment->p_memsz) {
            ot_layer.loader_start = start;
            ot_layer.loader_bytes = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

void ot_find_loader(const void *address_in_it)
{
    uintptr_t address = (uintptr_t)address_in_it;
    dl_iterate_phdr(find_segment, &address);
}

call_site ot_site_beyond_loader(call_site site)
{
    void *frames[6];
    int count = backtrace(frames, COUNT_OF(frames)), i = 0;
    while (i < count && (uintptr_t)frames[i] != site)
        i++;
    while (i < count && (uintptr_t)frames[i] - ot_layer.loader_start < ot_layer.loader_bytes)
        i++;
    return i < count ? (uintptr_t)frames[i] : site;
}
