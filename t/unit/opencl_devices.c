/* Which OpenCL device is the default, which are refused, and how programs are built, on made-up
 * devices. The functions here take the place of the loader's. */
#include "../../backends/opencl/opencl.h"
#include "core/diagnostic.h"
#include "device/choice.h"
#include "support/tap.h"

#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, readability-*): OpenCL names these */
struct _cl_device_id {
    const char *name, *version, *profile;
    cl_device_type type;
    cl_uint units;
    cl_bool is_integrated, lacks_compiler;
    cl_device_fp_config arithmetic;
};

static cl_device_id *present;
static const char *last_options;

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    (void)room;
    *platforms = NULL;
    *count = 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *answer,
                         size_t *bytes)
{
    (void)platform, (void)what, (void)room, (void)answer, (void)bytes;
    return CL_INVALID_VALUE;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id *devices, cl_uint *count)
{
    (void)platform, (void)type, (void)room;
    for (*count = 0; present[*count]; ++*count)
        devices[*count] = present[*count];
    return CL_SUCCESS;
}

static const char *text_of(cl_device_id device, cl_device_info what)
{
    switch (what) {
    case CL_DEVICE_NAME:
        return device->name;
    case CL_DEVICE_VERSION:
        return device->version ? device->version : "OpenCL 3.0 ";
    case CL_DEVICE_PROFILE:
        return device->profile ? device->profile : "FULL_PROFILE";
    case CL_DEVICE_EXTENSIONS:
    case CL_DRIVER_VERSION:
        return "";
    default:
        return NULL;
    }
}

static cl_ulong number_of(cl_device_id device, cl_device_info what)
{
    switch (what) {
    case CL_DEVICE_TYPE:
        return device->type;
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return device->units;
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return device->is_integrated;
    case CL_DEVICE_COMPILER_AVAILABLE:
        return !device->lacks_compiler;
    case CL_DEVICE_SINGLE_FP_CONFIG:
        return device->arithmetic;
    default:
        return 1024;
    }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *answer,
                       size_t *bytes)
{
    const char *text = text_of(device, what);
    if (text && bytes)
        *bytes = strlen(text) + 1;
    else if (text)
        memcpy(answer, text, room);
    else if (room == sizeof(cl_uint))
        *(cl_uint *)answer = (cl_uint)number_of(device, what);
    else
        *(cl_ulong *)answer = number_of(device, what);
    return CL_SUCCESS;
}

cl_int clRetainContext(cl_context context)
{
    (void)context;
    return CL_SUCCESS;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *status)
{
    (void)context, (void)count, (void)strings, (void)lengths;
    *status = CL_SUCCESS;
    return NULL;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *user)
{
    (void)program, (void)count, (void)devices, (void)notify, (void)user;
    last_options = options;
    return CL_SUCCESS;
}

static struct _cl_device_id
    cpu = {"CPU", .type = CL_DEVICE_TYPE_CPU, .units = 4},
    llvmpipe = {"llvmpipe (LLVM 15)", .type = CL_DEVICE_TYPE_CPU, .units = 8},
    emulator = {"FPGA emulator", .type = CL_DEVICE_TYPE_ACCELERATOR, .units = 4},
    integrated = {"integrated", .type = CL_DEVICE_TYPE_GPU, .units = 96, .is_integrated = CL_TRUE},
    discrete = {"discrete", .type = CL_DEVICE_TYPE_GPU, .units = 20,
                .arithmetic = CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT},
    larger = {"larger", .type = CL_DEVICE_TYPE_GPU, .units = 40},
    old = {"old", "OpenCL 1.1 Mesa", .type = CL_DEVICE_TYPE_GPU, .units = 60},
    embedded = {"embedded", .profile = "EMBEDDED_PROFILE", .type = CL_DEVICE_TYPE_GPU, .units = 60},
    binaries_only = {"binaries only", .type = CL_DEVICE_TYPE_GPU, .lacks_compiler = CL_TRUE};
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*, readability-*) */

static cl_device_id default_among(cl_device_id *devices)
{
    struct device_choice choice = {0};
    present = devices;
    return ot_choose_device(&choice) ? devices[choice.ordinal] : NULL;
}

#define DEFAULT_AMONG(...) default_among((cl_device_id[]){__VA_ARGS__, NULL})

static bool is_refused(cl_device_id device, const char *reason)
{
    present = (cl_device_id[]){device, NULL};
    bool refused = !ot_opencl_open(0) && strstr(ot_error_cause(), reason);
    ot_clear_error();
    return refused;
}

static bool asks_for_correct_rounding(cl_device_id id)
{
    struct device *device = ot_opencl_open_native(&(struct native_home){NULL, id, 0});
    ot_opencl_build(device, "");
    ot_free(device);
    return strstr(last_options, "-cl-fp32-correctly-rounded-divide-sqrt");
}

int main(void)
{
    setenv("OPTRACE_DEVICE", "opencl", 1);
    tap_ok(DEFAULT_AMONG(&cpu, &integrated, &discrete) == &discrete,
           "a discrete GPU comes before an integrated one with more compute units");
    tap_ok(DEFAULT_AMONG(&discrete, &larger) == &larger, "of two discrete GPUs, the larger does");
    tap_ok(DEFAULT_AMONG(&cpu, &emulator, &integrated) == &integrated,
           "an integrated GPU comes before a CPU and an accelerator");
    tap_ok(DEFAULT_AMONG(&llvmpipe, &cpu) == &cpu, "any other CPU driver comes before llvmpipe");
    tap_ok(DEFAULT_AMONG(&old, &embedded, &binaries_only, &llvmpipe) == &llvmpipe,
           "a device that cannot be used is passed over");
    tap_ok(is_refused(&old, "older than OpenCL 1.2") && is_refused(&embedded, "64-bit integers") &&
               is_refused(&binaries_only, "no compiler"),
           "and, if it is asked for, is refused with the reason");
    tap_ok(asks_for_correct_rounding(&discrete) && !asks_for_correct_rounding(&larger),
           "division and square root are correctly rounded where the device can do that");
    return tap_done();
}
