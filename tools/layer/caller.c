/* Finds the program's own frame above the ICD loader's, and its function's name. */
#include "layer.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

#ifdef HAVE_LIBDW
#include <elfutils/libdwfl.h>

/* The standard search may ask a debuginfod server. */
static int find_no_debuginfo(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}

void ot_site_function(call_site site, char name[PLACE_BYTES])
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = find_no_debuginfo};
    Dwfl *process = dwfl_begin(&callbacks);
    const char *found = NULL;
    if (process && dwfl_linux_proc_report(process, getpid()) == 0 &&
        dwfl_report_end(process, NULL, NULL) == 0)
        found = dwfl_module_addrname(dwfl_addrmodule(process, site - 1), site - 1);
    /* What follows a dot is the compiler's, as in "step.constprop.0". */
    snprintf(name, PLACE_BYTES, "%.*s", found ? (int)strcspn(found, ".") : 0, found ? found : "");
    dwfl_end(process);
}
#else
void ot_site_function(call_site site, char name[PLACE_BYTES])
{
    Dl_info info;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a site is an address */
    bool found = dladdr((void *)(uintptr_t)(site - 1), &info) && info.dli_sname;
    snprintf(name, PLACE_BYTES, "%s", found ? info.dli_sname : "");
}
#endif
