/* Follows programs from their source to their kernels, and parses each build with libclang. */
#include "programs.h"

#include "core/hash_table.h"

/* A source as it was built, parsed before the files that it includes can change. */
struct build {
    size_t references;
    struct kernel_source *source; /* null if it could not be parsed */
    char *why_not;
    struct kernel_code *kernels;
};

typedef ARRAY(struct build *) build_list;

struct program {
    build_list builds; /* a linked program has several */
    cl_device_id device;
    uint64_t options_hash;
    bool differs_by_device;
};

/* Libraries keep the binaries of their programs, and make programs of those later. */
static struct known_binary {
    uint64_t hash;
    build_list builds;
    UT_hash_handle hh;
} * binaries;

static void free_code(struct kernel_code *code)
{
    for (size_t i = 0; i < COUNT_OF(code->footprints); i++)
        ot_shared_footprint_drop(code->footprints[i]);
    ot_kernel_model_free(code->model);
    ot_free(code->name);
    ot_free(code->why_not);
    ot_free(code);
}

static void drop_build(struct build *build)
{
    if (!build || --build->references)
        return;
    struct kernel_code *code, *next;
    LL_FOREACH_SAFE (build->kernels, code, next)
        free_code(code);
    ot_kernel_source_free(build->source);
    ot_free(build->why_not);
    ot_free(build);
}

void ot_kernel_code_drop(struct kernel_code *code)
{
    if (code)
        drop_build(code->build);
}

static void add_builds(build_list *list, const build_list *added)
{
    for (uint32_t i = 0; i < added->count; i++)
        if (ARRAY_PUSH(*list, added->items[i]))
            added->items[i]->references++;
}

static void release_builds(build_list *list)
{
    while (list->count)
        drop_build(list->items[--list->count]);
    ARRAY_RELEASE(*list);
}

static void let_go(void *object)
{
    struct program *program = object;
    release_builds(&program->builds);
    ot_free(program);
}

static struct handle_table programs = {.let_go = let_go};

/* With the lock. The program takes the builds over. */
static cl_program add_program(cl_program handle, build_list *builds)
{
    struct program *program = handle ? ot_alloc_zeroed(1, sizeof *program) : NULL;
    if (program) {
        ARRAY_MOVE(program->builds, *builds);
        ot_handles_add(&programs, handle, program);
    }
    release_builds(builds);
    return handle;
}

static cl_program CL_API_CALL create_from_source(cl_context context, cl_uint count,
                                                 const char **strings, const size_t *lengths,
                                                 cl_int *status)
{
    cl_program handle =
        ot_layer.next.clCreateProgramWithSource(context, count, strings, lengths, status);
    ot_layer_lock();
    add_program(handle, &(build_list){0});
    ot_layer_unlock();
    return handle;
}

static struct known_binary *find_binary(uint64_t hash)
{
    struct known_binary *known = NULL;
    HASH_FIND(hh, binaries, &hash, sizeof hash, known);
    return known;
}

static cl_program CL_API_CALL create_from_binary(cl_context context, cl_uint count,
                                                 const cl_device_id *devices, const size_t *lengths,
                                                 const unsigned char **contents, cl_int *statuses,
                                                 cl_int *status)
{
    cl_program handle = ot_layer.next.clCreateProgramWithBinary(context, count, devices, lengths,
                                                                contents, statuses, status);
    if (!handle)
        return NULL;
    uint64_t hash = XXH3_64bits(contents[0], lengths[0]);
    build_list builds = {0};
    ot_layer_lock();
    const struct known_binary *known = find_binary(hash);
    if (known)
        add_builds(&builds, &known->builds);
    add_program(handle, &builds);
    ot_layer_unlock();
    return handle;
}

static void remember_binary(cl_program handle, uint64_t hash)
{
    ot_layer_lock();
    const struct program *program = ot_handles_find(&programs, handle);
    struct known_binary *known = program && !program->differs_by_device && !find_binary(hash)
                                     ? ot_alloc_zeroed(1, sizeof *known)
                                     : NULL;
    if (known) {
        known->hash = hash;
        add_builds(&known->builds, &program->builds);
        HASH_ADD(hh, binaries, hash, sizeof hash, known);
    }
    ot_layer_unlock();
}

void *ot_program_info(cl_program program, cl_program_info name, size_t *bytes)
{
    cl_api_clGetProgramInfo ask = ot_layer.next.clGetProgramInfo;
    void *value = ask(program, name, 0, NULL, bytes) || !*bytes ? NULL : ot_alloc(*bytes);
    if (value && ask(program, name, *bytes, value, NULL) == CL_SUCCESS)
        return value;
    ot_free(value);
    return NULL;
}

static cl_int CL_API_CALL get_info(cl_program program, cl_program_info name, size_t room,
                                   void *value, size_t *bytes_out)
{
    cl_int status = ot_layer.next.clGetProgramInfo(program, name, room, value, bytes_out);
    if (status != CL_SUCCESS || name != CL_PROGRAM_BINARIES || !value)
        return status;
    size_t bytes = 0, *lengths = ot_program_info(program, CL_PROGRAM_BINARY_SIZES, &bytes);
    unsigned char *const *contents = value;
    for (size_t i = 0; lengths && i < bytes / sizeof *lengths; i++)
        if (contents[i] && lengths[i])
            remember_binary(program, XXH3_64bits(contents[i], lengths[i]));
    ot_free(lengths);
    return status;
}

static cl_int CL_API_CALL retain_program(cl_program program)
{
    ot_handles_retain(&programs, program);
    return ot_layer.next.clRetainProgram(program);
}

static cl_int CL_API_CALL release_program(cl_program program)
{
    ot_handles_release(&programs, program);
    return ot_layer.next.clReleaseProgram(program);
}

/* The arguments of a call that builds or compiles. */
struct request {
    cl_program program;
    cl_uint device_count, header_count;
    const cl_device_id *devices;
    const char *options;
    const cl_program *headers;
    const char **header_names;
};

static struct build *parse(const struct request *request, cl_device_id device, const char *text)
{
    struct build *build = ot_alloc_zeroed(1, sizeof *build);
    struct source_header *headers = ot_alloc_zeroed(request->header_count + 1, sizeof *headers);
    struct source_build given = {.text = text, .options = request->options, .headers = headers};
    for (cl_uint i = 0;
         headers && request->headers && request->header_names && i < request->header_count; i++) {
        size_t bytes;
        const char *header = request->header_names[i]
                                 ? ot_program_info(request->headers[i], CL_PROGRAM_SOURCE, &bytes)
                                 : NULL;
        if (header)
            headers[given.header_count++] =
                (struct source_header){request->header_names[i], header};
    }
    struct text why_not = {0};
    if (build) {
        build->references = 1;
        build->source = ot_parse_for_device(request->program, device, given, &why_not);
        build->why_not = ot_text_take(&why_not);
    }
    while (given.header_count)
        ot_free((void *)headers[--given.header_count].text);
    ot_free(headers);
    return build;
}

/* It comes before the driver's own build, whose callback may make kernels. */
static void note_build(const struct request *request)
{
    ot_layer_lock();
    bool is_known = ot_handles_find(&programs, request->program);
    ot_layer_unlock();
    size_t bytes = 0;
    char *text = is_known ? ot_program_info(request->program, CL_PROGRAM_SOURCE, &bytes) : NULL;
    cl_device_id *all =
        text && *text ? ot_program_info(request->program, CL_PROGRAM_DEVICES, &bytes) : NULL;
    cl_device_id device = all ? all[0] : NULL;
    for (size_t i = 0; all && request->devices && request->device_count && i < bytes / sizeof *all;
         i++)
        device = all[i] == request->devices[0] ? all[i] : device;
    struct build *build = device ? parse(request, device, text) : NULL;
    ot_free(all);
    ot_free(text);
    const char *options = request->options ? request->options : "";
    uint64_t hash = XXH3_64bits(options, strlen(options));
    ot_layer_lock();
    struct program *program = build ? ot_handles_find(&programs, request->program) : NULL;
    if (program) {
        program->differs_by_device |=
            program->device && program->device != device && program->options_hash != hash;
        program->device = device;
        program->options_hash = hash;
        release_builds(&program->builds);
        add_builds(&program->builds, &(build_list){&build, 1, 1});
    }
    drop_build(build);
    ot_layer_unlock();
}

typedef void CL_CALLBACK build_function(cl_program program, void *user);

#define ARGUMENT_INFO "-cl-kernel-arg-info"

/* Without this option a driver need not tell which arguments are const. */
static const char *with_argument_info(const char *options, struct text *longer)
{
    ot_text_printf(longer, "%s " ARGUMENT_INFO, options ? options : "");
    return longer->failed ? options : ot_text_string(longer);
}

/* Gives the size of the options without the one that the layer has added. */
static size_t remove_argument_info(char *options)
{
    size_t length = strlen(options), added = strlen(ARGUMENT_INFO);
    if (length >= added && strcmp(options + length - added, ARGUMENT_INFO) == 0)
        length -= length > added ? added + 1 : added;
    options[length] = '\0';
    return length + 1;
}

/* A program may compare its options, or key a cache with them. */
static cl_int CL_API_CALL get_build_info(cl_program program, cl_device_id device,
                                         cl_program_build_info name, size_t room, void *value,
                                         size_t *bytes_out)
{
    cl_api_clGetProgramBuildInfo ask = ot_layer.next.clGetProgramBuildInfo;
    size_t bytes = 0;
    if (name != CL_PROGRAM_BUILD_OPTIONS || ask(program, device, name, 0, NULL, &bytes) || !bytes)
        return ask(program, device, name, room, value, bytes_out);
    char *options = ot_try_alloc(bytes);
    cl_int status =
        options ? ask(program, device, name, bytes, options, NULL) : CL_OUT_OF_HOST_MEMORY;
    if (status == CL_SUCCESS) {
        bytes = remove_argument_info(options);
        if (value && room < bytes)
            status = CL_INVALID_VALUE;
        else if (value)
            memcpy(value, options, bytes);
        if (bytes_out)
            *bytes_out = bytes;
    }
    ot_free(options);
    return status;
}

static cl_int CL_API_CALL build_program(cl_program program, cl_uint count,
                                        const cl_device_id *devices, const char *options,
                                        build_function *function, void *user)
{
    PAUSE_GUARD;
    note_build(&(struct request){
        .program = program, .device_count = count, .devices = devices, .options = options});
    struct text longer = {0};
    cl_int status = ot_layer.next.clBuildProgram(
        program, count, devices, with_argument_info(options, &longer), function, user);
    ot_text_release(&longer);
    if (status == CL_INVALID_BUILD_OPTIONS)
        status = ot_layer.next.clBuildProgram(program, count, devices, options, function, user);
    return status;
}

static cl_int CL_API_CALL compile_program(cl_program program, cl_uint count,
                                          const cl_device_id *devices, const char *options,
                                          cl_uint header_count, const cl_program *headers,
                                          const char **header_names, build_function *function,
                                          void *user)
{
    PAUSE_GUARD;
    note_build(
        &(struct request){program, count, header_count, devices, options, headers, header_names});
    struct text longer = {0};
    cl_int status = ot_layer.next.clCompileProgram(
        program, count, devices, with_argument_info(options, &longer), header_count, headers,
        header_names, function, user);
    ot_text_release(&longer);
    return status;
}

static cl_program CL_API_CALL link_program(cl_context context, cl_uint count,
                                           const cl_device_id *devices, const char *options,
                                           cl_uint input_count, const cl_program *inputs,
                                           build_function *function, void *user, cl_int *status)
{
    PAUSE_GUARD;
    cl_program handle = ot_layer.next.clLinkProgram(context, count, devices, options, input_count,
                                                    inputs, function, user, status);
    build_list builds = {0};
    ot_layer_lock();
    for (cl_uint i = 0; handle && i < input_count; i++) {
        const struct program *input = ot_handles_find(&programs, inputs[i]);
        if (input && !input->differs_by_device)
            add_builds(&builds, &input->builds);
    }
    add_program(handle, &builds);
    ot_layer_unlock();
    return handle;
}

/* With the lock. */
static struct kernel_code *find_code(const struct build *build, const char *name)
{
    struct kernel_code *code = build->kernels;
    while (code && strcmp(code->name, name) != 0)
        code = code->next;
    return code;
}

static struct kernel_code *code_in_build(struct build *build, const char *name)
{
    ot_layer_lock();
    struct kernel_code *code = find_code(build, name);
    ot_layer_unlock();
    if (code || !(code = ot_alloc_zeroed(1, sizeof *code)))
        return code;
    struct text why_not = {0};
    if (build->source)
        code->model = ot_kernel_model_new(build->source, name, &why_not);
    else
        ot_text_add(&why_not, build->why_not ? build->why_not : "");
    code->why_not = ot_text_take(&why_not);
    code->name = ot_duplicate_string(name);
    code->build = build;
    code->steps = FOOTPRINT_STEPS;
    if (!code->name) {
        free_code(code);
        return NULL;
    }
    ot_layer_lock();
    LL_PREPEND(build->kernels, code);
    ot_layer_unlock();
    return code;
}

struct kernel_code *ot_kernel_code_of(cl_program handle, const char *name)
{
    build_list builds = {0};
    ot_layer_lock();
    const struct program *program = ot_handles_find(&programs, handle);
    if (program && !program->differs_by_device)
        add_builds(&builds, &program->builds);
    ot_layer_unlock();
    struct kernel_code *code = NULL;
    for (uint32_t i = 0; i < builds.count && !(code && code->model); i++)
        code = code_in_build(builds.items[i], name);
    ot_layer_lock();
    if (code)
        code->build->references++;
    release_builds(&builds);
    ot_layer_unlock();
    return code;
}

void ot_hook_programs(cl_icd_dispatch *table)
{
    table->clCreateProgramWithSource = create_from_source;
    table->clCreateProgramWithBinary = create_from_binary;
    table->clGetProgramInfo = get_info;
    table->clGetProgramBuildInfo = get_build_info;
    table->clRetainProgram = retain_program;
    table->clReleaseProgram = release_program;
    table->clBuildProgram = build_program;
    table->clCompileProgram = compile_program;
    table->clLinkProgram = link_program;
}
