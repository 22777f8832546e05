/* Finds, describes and opens OpenCL devices. They are numbered across all platforms. */
#include "opencl.h"

#include <stdio.h>
#include <string.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

/* It may have more compute units than the discrete one beside it, and is slower all the same. */
enum { MERIT_INTEGRATED_GPU = (MERIT_CPU + MERIT_GPU) / 2 };

static int list_devices(cl_device_id devices[MAX_DEVICES], cl_uint *platform_count)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, platform_count) != CL_SUCCESS)
        *platform_count = 0;
    cl_uint count = 0;
    for (cl_uint i = 0; i < *platform_count && i < MAX_PLATFORMS && count < MAX_DEVICES; i++) {
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES - count, devices + count,
                           &found) == CL_SUCCESS)
            count += found;
    }
    return count < MAX_DEVICES ? (int)count : MAX_DEVICES;
}

int ot_opencl_count_devices(struct text *why_none)
{
    cl_device_id devices[MAX_DEVICES];
    cl_uint platforms;
    int count = list_devices(devices, &platforms);
    if (count == 0)
        ot_text_printf(why_none,
                       "%s: install your GPU maker's OpenCL driver, or PoCL to run on the CPU "
                       "(Debian and Ubuntu: apt install pocl-opencl-icd)",
                       platforms ? "no OpenCL driver has a device" : "there is no OpenCL driver");
    return count;
}

static cl_device_id device_at(int ordinal)
{
    cl_device_id devices[MAX_DEVICES];
    cl_uint platforms;
    if (ordinal < list_devices(devices, &platforms))
        return devices[ordinal];
    ot_fail(FAIL_DEVICE, "the OpenCL device %d has gone", ordinal);
    return NULL;
}

#define ASK(id, what, answer) OPENCL(clGetDeviceInfo, id, what, sizeof(answer), &(answer), NULL)

/* Appends a string of any length. */
static bool ask_text(cl_device_id id, cl_device_info what, struct text *answer)
{
    size_t bytes = 0;
    char *string =
        OPENCL(clGetDeviceInfo, id, what, 0, NULL, &bytes) ? ot_alloc_zeroed(bytes + 1, 1) : NULL;
    bool ok = string && OPENCL(clGetDeviceInfo, id, what, bytes, string, NULL);
    if (ok)
        ot_text_add(answer, string);
    ot_free(string);
    return ok && !answer->failed;
}

/* Oclgrind claims to be of every type. */
static bool is_cpu(cl_device_type type)
{
    return type & CL_DEVICE_TYPE_CPU;
}

static bool is_only_cpu(cl_device_type type)
{
    return (type & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT) == CL_DEVICE_TYPE_CPU;
}

static bool is_llvmpipe(const struct device_info *info)
{
    return strstr(info->model, "llvmpipe");
}

/* Leaves `lack` null if the device can be used. */
static bool find_lack(cl_device_id id, const char **lack)
{
    struct text version = {0}, profile = {0}, extensions = {0};
    cl_bool is_available = CL_FALSE, has_compiler = CL_FALSE;
    bool ok = ASK(id, CL_DEVICE_AVAILABLE, is_available) &&
              ASK(id, CL_DEVICE_COMPILER_AVAILABLE, has_compiler) &&
              ask_text(id, CL_DEVICE_VERSION, &version) &&
              ask_text(id, CL_DEVICE_PROFILE, &profile) &&
              ask_text(id, CL_DEVICE_EXTENSIONS, &extensions);
    *lack = NULL;
    if (!is_available)
        *lack = "its driver says that it is not available";
    else if (!has_compiler)
        *lack = "its driver has no compiler";
    else if (strstr(ot_text_string(&version), "OpenCL 1.0") ||
             strstr(ot_text_string(&version), "OpenCL 1.1"))
        *lack = "its driver is older than OpenCL 1.2";
    else if (strstr(ot_text_string(&profile), "EMBEDDED") &&
             !strstr(ot_text_string(&extensions), "cles_khr_int64"))
        *lack = "it has no 64-bit integers";
    ot_text_release(&version);
    ot_text_release(&profile);
    ot_text_release(&extensions);
    return ok;
}

/* An accelerator ranks with the CPUs, since the commonest is an FPGA's emulator. llvmpipe counts
 * vector lanes as compute units, and is slower than any other driver for the same CPU. */
static bool find_merit(cl_device_id id, struct device_info *info)
{
    cl_device_type type = 0;
    cl_uint units = 0;
    cl_bool is_integrated = CL_FALSE;
    const char *lack;
    if (!ASK(id, CL_DEVICE_TYPE, type) || !ASK(id, CL_DEVICE_MAX_COMPUTE_UNITS, units) ||
        !ASK(id, CL_DEVICE_HOST_UNIFIED_MEMORY, is_integrated) || !find_lack(id, &lack))
        return false;
    if (lack)
        info->merit = MERIT_CPU - 1;
    else if (is_llvmpipe(info))
        info->merit = MERIT_CPU;
    else if (is_cpu(type) || !(type & CL_DEVICE_TYPE_GPU))
        info->merit = MERIT_CPU + (int)units;
    else
        info->merit = (is_integrated ? MERIT_INTEGRATED_GPU : MERIT_GPU) + (int)units;
    return true;
}

/* Without the second option, f32 division and square root may be 2.5 and 3 ulp off. */
static const char *build_options_for(cl_device_fp_config arithmetic)
{
    return arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
               ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
               : "-w";
}

static bool describe(cl_device_id id, struct device_info *info)
{
    struct text text = {0};
    cl_ulong memory = 0;
    cl_device_fp_config arithmetic = 0;
    bool ok = id && ASK(id, CL_DEVICE_GLOBAL_MEM_SIZE, memory) &&
              ASK(id, CL_DEVICE_SINGLE_FP_CONFIG, arithmetic) &&
              ask_text(id, CL_DEVICE_NAME, &text);
    snprintf(info->model, sizeof info->model, "%s", ot_text_string(&text));
    ok = ok && ask_text(id, CL_DRIVER_VERSION, &text) && ask_text(id, CL_DEVICE_VERSION, &text);
    snprintf(info->fingerprint, sizeof info->fingerprint, "opencl %s %s",
             build_options_for(arithmetic), ot_text_string(&text));
    info->memory_bytes = (int64_t)memory;
    ot_text_release(&text);
    return ok && find_merit(id, info);
}

bool ot_opencl_describe(int ordinal, struct device_info *info)
{
    return describe(device_at(ordinal), info);
}

/* A CPU's driver that has no vectors of its own, such as Mesa's, runs work-items in their lanes. */
static enum loop_style loop_style_for(cl_device_type type, cl_uint lanes, size_t group_size)
{
    bool wants_many_items = !is_cpu(type) || (is_only_cpu(type) && lanes == 1);
    return wants_many_items && group_size >= GPU_GROUP_SIZE ? LOOPS_GPU : LOOPS_CPU;
}

static bool describe_target(struct opencl_device *device)
{
    cl_device_id id = device->id;
    struct text extensions = {0}, version = {0};
    cl_device_type type = 0;
    cl_uint units = 0, lanes = 0;
    size_t group_size = 0, parameter_bytes = 0;
    cl_ulong largest = 0;
    cl_device_fp_config arithmetic = 0;
    bool ok = ASK(id, CL_DEVICE_TYPE, type) && ASK(id, CL_DEVICE_MAX_COMPUTE_UNITS, units) &&
              ASK(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, lanes) &&
              ASK(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size) &&
              ASK(id, CL_DEVICE_MAX_PARAMETER_SIZE, parameter_bytes) &&
              ASK(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest) &&
              ASK(id, CL_DEVICE_SINGLE_FP_CONFIG, arithmetic) &&
              ask_text(id, CL_DEVICE_EXTENSIONS, &extensions) &&
              ask_text(id, CL_DEVICE_VERSION, &version);
    device->base.target = (struct target){
        .dialect = DIALECT_OPENCL,
        .loops = loop_style_for(type, lanes, group_size),
        .is_cpu = is_cpu(type),
        .builds_alone = strcasestr(ot_text_string(&version), "pocl") ||
                        strstr(ot_text_string(&version), "Oclgrind"),
        .runs_chains = is_only_cpu(type) && strcasestr(ot_text_string(&version), "pocl"),
        .has_f64 = strstr(ot_text_string(&extensions), "cl_khr_fp64"),
        .compute_units = units ? (int)units : 1,
        .vector_lanes = lanes >= 16  ? 16
                        : lanes >= 8 ? 8
                                     : 4,
        .parameter_bytes = parameter_bytes < 4096 ? (int)parameter_bytes : 4096,
        .largest_buffer = (int64_t)largest,
    };
    device->base.shares_host_memory = is_only_cpu(type);
    device->build_options = build_options_for(arithmetic);
    device->takes_priorities = strstr(ot_text_string(&extensions), "cl_khr_priority_hints") &&
                               !strstr(ot_text_string(&version), "OpenCL 1.");
    ot_text_release(&extensions);
    ot_text_release(&version);
    return ok;
}

/* Generated code avoids these, or catches them. */
static bool note_driver_faults(struct opencl_device *device)
{
    struct target *target = &device->base.target;
    cl_platform_id platform;
    char name[sizeof "rusticl"];
    if (!OPENCL(clGetDeviceInfo, device->id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
                (void *)&platform, NULL))
        return false;
    size_t bytes = 0;
    bool is_rusticl =
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &bytes) == CL_SUCCESS &&
        bytes == sizeof name &&
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL) == CL_SUCCESS &&
        strcmp(name, "rusticl") == 0;
    if (is_rusticl)
        ot_opencl_polls = device->destroys_early = target->miscompares_widened_ints = true;
    target->limits_loops = is_llvmpipe(&device->base.info);
    if (!target->limits_loops)
        return true;
    target->parameter_bytes -= (int)sizeof(cl_mem);
    return ot_opencl_watch_loops(device);
}

static bool check_usable(cl_device_id id)
{
    const char *lack;
    return find_lack(id, &lack) &&
           (!lack || ot_fail_with_hint(FAIL_NO_DEVICE, "`optrace devices` lists the others",
                                       "the OpenCL device cannot be used: %s", lack));
}

struct device *ot_opencl_open_native(const struct native_home *home)
{
    struct opencl_device *device =
        check_usable(home->device) ? ot_alloc_zeroed(1, sizeof *device) : NULL;
    if (!device)
        return NULL;
    device->base.home = *home;
    device->id = home->device;
    device->context = home->context;
    if (describe(device->id, &device->base.info) && describe_target(device) &&
        note_driver_faults(device) && OPENCL(clRetainContext, device->context))
        return &device->base;
    ot_free(device);
    return NULL;
}

struct device *ot_opencl_open(int ordinal)
{
    cl_device_id id = device_at(ordinal);
    cl_platform_id platform;
    if (!id || !check_usable(id) ||
        !OPENCL(clGetDeviceInfo, id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), (void *)&platform,
                NULL))
        return NULL;
    cl_int status;
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_context context = clCreateContext(properties, 1, &id, NULL, NULL, &status);
    if (!opencl_ok(status, "clCreateContext"))
        return NULL;
    struct device *device = ot_opencl_open_native(&(struct native_home){context, id, ordinal});
    clReleaseContext(context);
    return device;
}

/* Null if the list lacks it. Null is taken for the first. */
static cl_device_id *find_device(cl_device_id *devices, size_t count, cl_device_id wanted)
{
    for (size_t i = 0; i < count; i++)
        if (!wanted || devices[i] == wanted)
            return &devices[i];
    return NULL;
}

bool ot_opencl_identify(struct native_home *home, bool *is_ours)
{
    cl_device_id devices[MAX_DEVICES];
    cl_uint platforms;
    size_t bytes = 0;
    *is_ours = false;
    if (!OPENCL(clGetContextInfo, home->context, CL_CONTEXT_DEVICES, sizeof devices,
                (void *)devices, &bytes))
        return false;
    cl_device_id *found = find_device(devices, bytes / sizeof(cl_device_id), home->device);
    if (!found)
        return ot_fail(FAIL_ARGUMENT, "the OpenCL device is not one of the context's");
    home->device = *found;
    found = find_device(devices, (size_t)list_devices(devices, &platforms), home->device);
    home->ordinal = found ? (int)(found - devices) : 0; /* a sub-device has none */
    return true;
}
