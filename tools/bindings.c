#include "bindings.h"

#include "core/dtype.h"
#include "core/geometry.h"
#include "core/handle.h"
#include "core/output_file.h"
#include "safetensors/reader.h"
#include "safetensors/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A tensor that is named twice as an output is one port. */
static bool list_ports(const struct program *program, enum statement_form form, struct ports *ports)
{
    bool *is_listed = ot_alloc_zeroed(program->names.count, sizeof *is_listed);
    for (uint32_t i = 0; is_listed && i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        if (statement->form != form)
            continue;
        uint32_t name =
            form == FORM_INPUT ? statement->result : arguments_of(program, statement)->name;
        if (!is_listed[name])
            is_listed[name] =
                ARRAY_PUSH(ports->list, (struct port){.statement = statement, .name = name});
    }
    ot_free(is_listed);
    return !ot_failed();
}

static bool give_path(struct program *program, const struct assignment *given, const char *noun,
                      struct ports *ports)
{
    uint32_t name = ot_program_find_name(program, given->name);
    struct nearest nearest = {.typed = given->name};
    int length = (int)span_length(given->name);
    for (uint32_t i = 0; i < ports->list.count; i++) {
        struct port *port = &ports->list.items[i];
        if (port->name == name && port->path)
            return program_fail(program, NO_INDEX, "", "the %s '%.*s' is given two files", noun,
                                length, given->name.start);
        if (port->name == name)
            return (port->path = given->value);
    }
    for (uint32_t i = 0; i < ports->list.count; i++)
        ot_nearest_offer(&nearest, name_text(program, ports->list.items[i].name));
    return program_fail(program, NO_INDEX, ot_nearest_hint(&nearest, ""),
                        "the program has no %s '%.*s'", noun, length, given->name.start);
}

static bool give_paths(struct program *program, const struct assignments *given, const char *noun,
                       struct ports *ports)
{
    for (uint32_t i = 0; i < given->list.count; i++)
        if (span_length(given->list.items[i].name) &&
            !give_path(program, &given->list.items[i], noun, ports))
            return false;
    return true;
}

static optrace_safetensors open_once(struct ports *inputs, const char *path)
{
    for (uint32_t i = 0; i < inputs->files.count; i++)
        if (strcmp(inputs->files.items[i].path, path) == 0)
            return inputs->files.items[i].handle;
    struct open_file file = {.path = path};
    if (ARRAY_RESERVE(inputs->files, 1))
        file.handle = optrace_safetensors_open(path);
    if (file.handle.id)
        inputs->files.items[inputs->files.count++] = file;
    return file.handle;
}

/* A file that is given with no NAME serves each input that it has, and each output, unless an
 * option names that one. */
static bool share_files(struct program *program, const struct assignments *given,
                        struct ports *ports, bool are_inputs)
{
    for (uint32_t i = 0; i < ports->list.count; i++) {
        struct port *port = &ports->list.items[i];
        const char *name = name_text(program, port->name), *found = NULL;
        for (uint32_t j = 0; !port->path && j < given->list.count; j++) {
            const char *path = given->list.items[j].value;
            if (span_length(given->list.items[j].name) ||
                (are_inputs && !optrace_safetensors_has(open_once(ports, path), name)))
                continue;
            if (found)
                return program_fail(program, port->statement->at,
                                    "choose one with NAME=", "'%s' is given two files, %s and %s",
                                    name, found, path);
            found = path;
        }
        port->path = port->path ? port->path : found;
    }
    return true;
}

static bool open_shared_files(const struct assignments *given, struct ports *inputs)
{
    for (uint32_t i = 0; i < given->list.count; i++)
        if (!span_length(given->list.items[i].name))
            open_once(inputs, given->list.items[i].value);
    return !ot_failed();
}

/* A file with one tensor serves an input of any name, as a .npy file does. */
static bool find_stored(struct ports *inputs, struct port *input, const char *name)
{
    input->file = open_once(inputs, input->path);
    if (optrace_safetensors_count(input->file) == 1)
        name = optrace_safetensors_name(input->file, 0);
    const struct stored_tensor *stored =
        ot_failed() ? NULL : ot_safetensors_get(handle_slot_at(input->file.id)->object, name);
    if (!stored)
        return false;
    input->stored_name = stored->name;
    input->array = (struct npy_array){.dtype = stored->dtype, .rank = stored->rank};
    memcpy(input->array.shape, stored->shape, sizeof stored->shape);
    return true;
}

static bool read_input(const struct program *program, struct ports *inputs, struct port *input)
{
    return ot_is_safetensors_path(input->path)
               ? find_stored(inputs, input, name_text(program, input->name))
               : ot_npy_read(input->path, &input->array);
}

static bool refuse_array(struct program *program, const struct port *input,
                         const struct argument *culprit, const char *hint)
{
    const struct npy_array *array = &input->array;
    return program_fail(program, culprit->at, hint, "%s holds %s%s, which does not fit '%s'",
                        input->path, ot_dtype_name(array->dtype),
                        ot_shape_text(array->rank, array->shape).string,
                        name_text(program, input->name));
}

static bool match_array(struct program *program, const struct port *input)
{
    const struct argument *dtype = arguments_of(program, input->statement), *shape = dtype + 1;
    const struct npy_array *array = &input->array;
    if (dtype->whole != array->dtype)
        return refuse_array(program, input, dtype, "the dtypes must be equal; cast converts one");
    if (shape->list.count != (uint32_t)array->rank)
        return refuse_array(program, input, shape, "");
    for (int axis = 0; axis < array->rank; axis++) {
        const struct argument *size = &program->arguments.items[shape->list.first + (uint32_t)axis];
        const struct symbol *symbol = symbol_in(program, size);
        char hint[NAME_MAX_BYTES + 100] = "";
        if (symbol && !symbol->is_known)
            program->symbols.items[symbol - program->symbols.items] =
                (struct symbol){symbol->name, true, array->shape[axis]};
        if (whole_in(program, size) == array->shape[axis])
            continue;
        if (symbol)
            snprintf(hint, sizeof hint, "--size or an earlier size has made '%s' %" PRId64,
                     name_text(program, symbol->name), symbol->value);
        return refuse_array(program, input, size, hint);
    }
    return true;
}

static bool refuse_missing(struct program *program, uint32_t at, const char *noun, const char *name,
                           const char *option, const char *value)
{
    char hint[NAME_MAX_BYTES + 100];
    snprintf(hint, sizeof hint, "pass --%s %s=%s", option, name, value);
    return program_fail(program, at, hint, "the %s '%s' has no value", noun, name);
}

static bool check_symbols(struct program *program)
{
    for (uint32_t i = 0; i < program->arguments.count; i++) {
        const struct argument *argument = &program->arguments.items[i];
        const struct symbol *symbol = symbol_in(program, argument);
        if (symbol && !symbol->is_known)
            return refuse_missing(program, argument->at, "symbol", name_text(program, symbol->name),
                                  "size", "N");
    }
    return true;
}

enum exit_status bind_ports(struct program *program, const struct options *options,
                            struct ports *inputs, struct ports *outputs)
{
    if (!open_shared_files(&options->inputs, inputs))
        return report_error("optrace");
    bool ok = list_ports(program, FORM_INPUT, inputs) &&
              list_ports(program, FORM_OUTPUT, outputs) &&
              give_paths(program, &options->inputs, "input", inputs) &&
              give_paths(program, &options->outputs, "output", outputs) &&
              share_files(program, &options->inputs, inputs, true) &&
              share_files(program, &options->outputs, outputs, false);
    for (uint32_t i = 0; ok && i < inputs->list.count; i++) {
        struct port *input = &inputs->list.items[i];
        if (input->path && !read_input(program, inputs, input))
            return report_error("optrace");
        ok = input->path ? match_array(program, input)
                         : refuse_missing(program, input->statement->at, "input",
                                          name_text(program, input->name), "in", "F.npy");
    }
    return ok && check_symbols(program) ? EXIT_FINE : report_program_error(program);
}

static bool append_array(int file, const void *source)
{
    const struct npy_array *array = source;
    return ot_append(file, array->data, array->bytes);
}

bool save_output(const struct program *program, const struct ports *outputs, uint32_t position)
{
    const struct port *first = &outputs->list.items[position];
    if (!ot_is_safetensors_path(first->path))
        return ot_npy_write(first->path, &first->array);
    ARRAY(struct saved_tensor) tensors = {0};
    for (uint32_t i = 0; i < outputs->list.count; i++) {
        const struct port *output = &outputs->list.items[i];
        const struct npy_array *array = &output->array;
        if (!output->path || strcmp(output->path, first->path) != 0)
            continue;
        if (i < position)
            return true;
        (void)ARRAY_PUSH(tensors,
                         (struct saved_tensor){name_text(program, output->name), array->dtype,
                                               array->rank, array->shape, array});
    }
    bool ok = !ot_failed() &&
              ot_safetensors_write(
                  first->path, &(struct saved_tensors){tensors.items, tensors.count, append_array});
    ARRAY_RELEASE(tensors);
    return ok;
}

void release_ports(struct ports *ports)
{
    for (uint32_t i = 0; i < ports->files.count; i++)
        optrace_free_safetensors(ports->files.items[i].handle);
    ARRAY_RELEASE(ports->files);
    for (uint32_t i = 0; i < ports->list.count; i++)
        ot_free(ports->list.items[i].array.data);
    ARRAY_RELEASE(ports->list);
}
