#include "core/symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef HAVE_LIBDW
#include <dwarf.h>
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
static Dwarf_Die *unit_of(Dwfl_Module *module, Dwarf_Addr *address)
{
    Dwarf_Addr bias = 0;
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));) {
        if (dwarf_haspc(unit, *address - bias) > 0) {
            *address -= bias;
            return unit;
        }
    }
    return NULL;
}

static Dwarf_Word number_of(Dwarf_Die *scope, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(scope, name, &attribute), &number);
    return number;
}

/* Lists the inlined calls around the address, innermost first. A function may lie in a namespace,
 * or in a class within another function, and neither has addresses of its own. */
static bool add_inlined(Dwarf_Die *scope, Dwarf_Addr address, Dwarf_Files *files,
                        struct source_frame *frames, size_t *count, size_t room)
{
    Dwarf_Die child;
    bool is_found = false;
    for (int end = dwarf_child(scope, &child); !end && !is_found;
         end = dwarf_siblingof(&child, &child))
        is_found = add_inlined(&child, address, files, frames, count, room);
    if (!is_found && dwarf_haspc(scope, address) <= 0)
        return false;
    const char *file = dwarf_tag(scope) == DW_TAG_inlined_subroutine && *count < room
                           ? dwarf_filesrc(files, number_of(scope, DW_AT_call_file), NULL, NULL)
                           : NULL;
    if (file) {
        const char *name = dwarf_diename(scope);
        frames[*count - 1].function = name ? name : "";
        frames[*count] =
            (struct source_frame){.line = (int)number_of(scope, DW_AT_call_line), .function = ""};
        snprintf(frames[(*count)++].file, sizeof frames->file, "%s", file);
    }
    return true;
}

static size_t look_in_tables(Dwarf_Addr address, struct code_place *code,
                             struct source_frame *frames, size_t room)
{
    pthread_mutex_lock(&lock);
    Dwfl_Module *module = module_of(address);
    const char *symbol = module && code ? dwfl_module_addrname(module, address) : NULL;
    /* What follows a dot is the compiler's, as in "step.constprop.0". */
    if (symbol)
        snprintf(code->symbol, sizeof code->symbol, "%.*s", (int)strcspn(symbol, "."), symbol);
    Dwarf_Die *unit = module ? unit_of(module, &address) : NULL;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address) : NULL;
    const char *file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    Dwarf_Files *files = NULL;
    size_t count = 1;
    if (file) {
        snprintf(frames->file, sizeof frames->file, "%s", file);
        dwarf_lineno(line, &frames->line);
    }
    if (file && room > 1 && dwarf_getsrcfiles(unit, &files, NULL) == 0)
        add_inlined(unit, address, files, frames, &count, room);
    pthread_mutex_unlock(&lock);
    return count;
}
#else
static size_t look_in_tables(uintptr_t address, struct code_place *code,
                             struct source_frame *frames, size_t room)
{
    (void)address, (void)code, (void)frames, (void)room;
    return 1;
}
#endif

size_t ot_look_up_code(uintptr_t address, struct code_place *code, struct source_frame *frames,
                       size_t room)
{
    Dl_info info = {0};
    *frames = (struct source_frame){"an unknown place", 0, ""};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address */
    if (dladdr((void *)address, &info) && info.dli_fname) {
        const char *slash = strrchr(info.dli_fname, '/');
        snprintf(frames->file, sizeof frames->file, "%s+0x%llx", slash ? slash + 1 : info.dli_fname,
                 (unsigned long long)(address - (uintptr_t)info.dli_fbase));
    }
    if (code) {
        snprintf(code->module, sizeof code->module, "%s", info.dli_fname ? info.dli_fname : "");
        snprintf(code->symbol, sizeof code->symbol, "%s", info.dli_sname ? info.dli_sname : "");
    }
    return look_in_tables(address, code, frames, room);
}
