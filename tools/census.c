/* Finds the program's processes that have loaded an OpenCL driver but not the layer. A process that
 * has lost its environment can tell nothing itself, so they are looked at from outside, in /proc.
 */
#include "watch.h"

#include "core/json_text.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Paths are a program's, and need not be UTF-8. */
#define set_key json_object_set_new_nocheck

struct libraries {
    char driver[PATH_MAX], loader[PATH_MAX];
    bool has_layer;
};

static bool lies_within(const ElfW(Shdr) * section, size_t bytes)
{
    return section->sh_offset <= bytes && section->sh_size <= bytes - section->sh_offset &&
           section->sh_offset % sizeof(void *) * (section->sh_type == SHT_DYNSYM) == 0;
}

static bool defines_function(const char *image, size_t bytes, const char *name)
{
    const ElfW(Ehdr) *header = (const void *)image;
    if (bytes < sizeof *header || memcmp(image, ELFMAG, SELFMAG) != 0 ||
        header->e_shentsize != sizeof(ElfW(Shdr)) || header->e_shoff > bytes ||
        header->e_shoff % sizeof(void *) ||
        header->e_shnum > (bytes - header->e_shoff) / sizeof(ElfW(Shdr)))
        return false;
    const ElfW(Shdr) *sections = (const void *)(image + header->e_shoff), *table = sections;
    while (table < sections + header->e_shnum && table->sh_type != SHT_DYNSYM)
        table++;
    if (table == sections + header->e_shnum || table->sh_link >= header->e_shnum ||
        !lies_within(table, bytes) || !lies_within(&sections[table->sh_link], bytes))
        return false;
    const ElfW(Shdr) *names = &sections[table->sh_link];
    const ElfW(Sym) *symbols = (const void *)(image + table->sh_offset);
    for (size_t i = 0, length = strlen(name) + 1; i < table->sh_size / sizeof *symbols; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            symbols[i].st_name + length <= names->sh_size &&
            memcmp(image + names->sh_offset + symbols[i].st_name, name, length) == 0)
            return true;
    return false;
}

/* Every driver has this function, for a loader to find the others with. */
static bool is_driver(struct census *census, const char *path)
{
    const json_t *known = json_object_get(census->drivers, path);
    if (known)
        return json_is_true(known);
    struct stat status;
    int file =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *image =
        file < 0 ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    bool answer = image != MAP_FAILED &&
                  defines_function(image, (size_t)status.st_size, "clGetExtensionFunctionAddress");
    if (image != MAP_FAILED)
        munmap(image, (size_t)status.st_size);
    if (file >= 0)
        close(file);
    set_key(census->drivers, path, json_boolean(answer));
    return answer;
}

static FILE *open_about(long process, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%ld/%s", process, name);
    return fopen(path, "re");
}

static void read_libraries(struct census *census, long process, struct libraries *libraries)
{
    FILE *maps = open_about(process, "maps");
    char line[PATH_MAX + 128];
    while (maps && fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = '\0';
        const char *rights = strchr(line, ' '), *path = strchr(line, '/');
        if (!rights || !path || strncmp(rights, " r-x", 4) != 0)
            continue;
        const char *name = strrchr(path, '/') + 1;
        libraries->has_layer |= strcmp(name, LAYER_FILE) == 0;
        if (strncmp(name, "libOpenCL", strlen("libOpenCL")) == 0)
            snprintf(libraries->loader, PATH_MAX, "%s", path);
        else if (strstr(name, ".so") && is_driver(census, path))
            snprintf(libraries->driver, PATH_MAX, "%s", path);
    }
    if (maps)
        fclose(maps);
}

/* Whether the process started with a variable that begins with `start` and holds `part`. */
static bool has_variable(long process, const char *start, const char *part)
{
    FILE *environment = open_about(process, "environ");
    char *variable = NULL;
    size_t room = 0;
    bool is_found = false;
    while (environment && !is_found && getdelim(&variable, &room, '\0', environment) > 0)
        is_found = strncmp(variable, start, strlen(start)) == 0 && strstr(variable, part);
    free(variable);
    if (environment)
        fclose(environment);
    return is_found;
}

static json_t *explain(long process, const struct libraries *libraries)
{
    char name[64] = "";
    FILE *file = open_about(process, "comm");
    if (file && fgets(name, sizeof name, file))
        name[strcspn(name, "\n")] = '\0';
    if (file)
        fclose(file);
    struct text reason = {0};
    ot_text_printf(&reason, "'%s' used OpenCL and was not checked: ", name);
    if (!has_variable(process, "OPENCL_LAYERS=", LAYER_FILE) ||
        !has_variable(process, CHANNEL_FOLDER "=", "/"))
        ot_text_add(&reason, "its environment has lost OPENCL_LAYERS or " CHANNEL_FOLDER);
    else if (*libraries->loader)
        ot_text_printf(&reason,
                       "its ICD loader, %s, did not load the layer (ocl-icd does from 2.3 on)",
                       libraries->loader);
    else
        ot_text_printf(&reason, "it calls %s with no ICD loader that loads layers",
                       libraries->driver);
    json_t *value = ot_json_text(ot_text_string(&reason));
    ot_text_release(&reason);
    return value;
}

static void look_at(struct census *census, long process, bool parent_has_driver);

static void look_at_children(struct census *census, long process, bool has_driver)
{
    char path[NAME_MAX + 64], *word = NULL;
    size_t room = 0;
    snprintf(path, sizeof path, "/proc/%ld/task", process);
    DIR *threads = opendir(path);
    for (const struct dirent *thread; threads && (thread = readdir(threads));) {
        snprintf(path, sizeof path, "task/%s/children", thread->d_name);
        FILE *children = *thread->d_name == '.' ? NULL : open_about(process, path);
        while (children && getdelim(&word, &room, ' ', children) > 0)
            look_at(census, strtol(word, NULL, 10), has_driver);
        if (children)
            fclose(children);
    }
    free(word);
    if (threads)
        closedir(threads);
}

/* A loader opens the drivers before the layers, so a process is only a suspect until the end. A
 * child of fork has its parent's libraries without having asked for them. */
static void look_at(struct census *census, long process, bool parent_has_driver)
{
    char key[32];
    snprintf(key, sizeof key, "%ld", process);
    struct libraries libraries = {0};
    read_libraries(census, process, &libraries);
    bool may_be_fork = parent_has_driver && has_variable(process, "OPENCL_LAYERS=", LAYER_FILE);
    if (*libraries.driver && !census->first_reason)
        census->first_reason = explain(process, &libraries);
    if (libraries.has_layer && census->survivors)
        set_key(census->survivors, key, json_true());
    if (libraries.has_layer)
        json_object_del(census->suspects, key);
    else if (*libraries.driver && !may_be_fork && !json_object_get(census->suspects, key))
        set_key(census->suspects, key, explain(process, &libraries));
    look_at_children(census, process, *libraries.driver);
}

void take_census(struct census *census)
{
    if (!census->drivers) {
        census->drivers = json_object();
        census->suspects = json_object();
    }
    look_at_children(census, getpid(), false);
}

void take_last_census(struct census *census)
{
    census->survivors = json_object();
    take_census(census);
}

void release_census(struct census *census)
{
    json_decref(census->drivers);
    json_decref(census->suspects);
    json_decref(census->first_reason);
    json_decref(census->survivors);
}
