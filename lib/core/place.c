#include "core/place.h"

#include "core/annotation.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *text_file = "";

#ifdef HAVE_LIBDW
#include <elfutils/libdwfl.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Only line tables inside the binary are read: the standard search may ask a debuginfod server. */
static int find_no_debuginfo(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}

static Dwfl_Module *module_of(Dwarf_Addr address)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = find_no_debuginfo};
    static Dwfl *process;
    if (!process)
        process = dwfl_begin(&callbacks);
    if (!process)
        return NULL;
    Dwfl_Module *module = dwfl_addrmodule(process, address);
    Dwarf_Addr start = 0, end = 0;
    if (module && dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL) &&
        start <= address && address < end)
        return module;
    /* The address may lie in a library that was loaded since the last look. */
    dwfl_report_begin(process);
    dwfl_linux_proc_report(process, getpid());
    dwfl_report_end(process, NULL, NULL);
    return dwfl_addrmodule(process, address);
}

/* Walks the units, because clang writes no address index for libdw's direct lookup. */
static Dwarf_Line *line_of(Dwfl_Module *module, Dwarf_Addr address)
{
    Dwarf_Addr bias = 0;
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));)
        if (dwarf_haspc(unit, address - bias) > 0)
            return dwarf_getsrc_die(unit, address - bias);
    return NULL;
}

static bool locate_in_line_table(uint64_t address, struct place *place)
{
    pthread_mutex_lock(&lock);
    Dwfl_Module *module = module_of(address);
    Dwarf_Line *line = module ? line_of(module, address) : NULL;
    const char *file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    if (file) {
        snprintf(place->file, sizeof place->file, "%s", file);
        dwarf_lineno(line, &place->line);
    }
    pthread_mutex_unlock(&lock);
    return file != NULL;
}

void ot_site_function(call_site site, char name[PLACE_BYTES])
{
    pthread_mutex_lock(&lock);
    const char *found = dwfl_module_addrname(module_of(site - 1), site - 1);
    /* What follows a dot is the compiler's, as in "step.constprop.0". */
    snprintf(name, PLACE_BYTES, "%.*s", found ? (int)strcspn(found, ".") : 0, found ? found : "");
    pthread_mutex_unlock(&lock);
}
#else
void ot_site_function(call_site site, char name[PLACE_BYTES])
{
    Dl_info info;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a site is an address */
    bool found = dladdr((void *)(uintptr_t)(site - 1), &info) && info.dli_sname;
    snprintf(name, PLACE_BYTES, "%s", found ? info.dli_sname : "");
}

static bool locate_in_line_table(uint64_t address, struct place *place)
{
    (void)address, (void)place;
    return false;
}
#endif

static void locate_in_binary(uint64_t address, struct place *place)
{
    Dl_info info;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a site is an address */
    if (!dladdr((void *)(uintptr_t)address, &info) || !info.dli_fname)
        return;
    const char *slash = strrchr(info.dli_fname, '/');
    snprintf(place->file, sizeof place->file, "%s+0x%llx", slash ? slash + 1 : info.dli_fname,
             (unsigned long long)(address - (uintptr_t)info.dli_fbase));
}

void ot_site_set_text_file(const char *path)
{
    text_file = path;
}

void ot_site_locate(call_site site, struct place *place)
{
    *place = (struct place){"an unknown place", 0, ot_label_for_messages(site_label(site))};
    site = site_without_label(site);
    if (site & TEXT_SITE_BIT) {
        snprintf(place->file, sizeof place->file, "%s", text_file);
        place->line = (int)(site & INT32_MAX);
    } else if (site) {
        /* A return address may belong to the next line; the byte before it is in the call. */
        if (!locate_in_line_table(site - 1, place))
            locate_in_binary(site - 1, place);
    }
}

void ot_place_describe(const struct place *place, char text[PLACE_BYTES])
{
    if (place->line)
        snprintf(text, PLACE_BYTES, "%s:%d", place->file, place->line);
    else
        snprintf(text, PLACE_BYTES, "%s", place->file);
    size_t length = strlen(text);
    if (place->label)
        snprintf(text + length, PLACE_BYTES - length, " in '%s'", place->label);
}

void ot_site_describe(call_site site, char text[PLACE_BYTES])
{
    struct place place;
    ot_site_locate(site, &place);
    ot_place_describe(&place, text);
}
