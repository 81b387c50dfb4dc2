/* An OpenCL library that misbehaves on request. Its buffers hold bytes, and its kernels do nothing.
 *
 *   FAKE_DEVICES  names with commas between. Words in a name give it its traits. Unset: no platform.
 *   FAKE_PLATFORM the platform's name
 *   FAKE_DRIVER   the driver's version
 *   FAKE_FAILS    "FUNCTION CODE": every call of that function fails so
 *   FAKE_LOG      a file that gets a line for each program that is created */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 16, NO_PLATFORM = -1001 };

static const char BINARY[] = "what the compiler made of it";

static char names[MAX_DEVICES][64];
static char anything; /* stands for objects that have no state */

/* For a test in the same process. A countdown that reaches 0 fails the call, as if memory had run out. */
long fake_live_buffers, fake_countdown;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static cl_int outcome(const char *function) {
    const char *fails = setting("FAKE_FAILS");
    size_t length = strlen(function);
    if (strncmp(fails, function, length) == 0 && fails[length] == ' ')
        return (cl_int)strtol(fails + length, NULL, 10);
    return fake_countdown > 0 && --fake_countdown == 0 ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_SUCCESS;
}

static void *create(const char *function, cl_int *code) {
    *code = outcome(function);
    return *code == CL_SUCCESS ? &anything : NULL;
}

static void note(const char *line) {
    FILE *log = fopen(setting("FAKE_LOG"), "a");
    if (log) {
        fprintf(log, "%s\n", line);
        fclose(log);
    }
}

struct reply {
    size_t room;
    void *value;
    size_t *size;
};

static cl_int give(struct reply reply, const void *bytes, size_t size) {
    if (reply.size)
        *reply.size = size;
    if (reply.value && reply.room < size)
        return CL_INVALID_VALUE;
    if (reply.value)
        memcpy(reply.value, bytes, size);
    return CL_SUCCESS;
}

static cl_int give_text(struct reply reply, const char *text) {
    return give(reply, text, strlen(text) + 1);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    if (!getenv("FAKE_DEVICES"))
        return NO_PLATFORM;
    *platforms = (cl_platform_id)&anything;
    *count = 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *value, size_t *size) {
    const char *name = getenv("FAKE_PLATFORM") ? setting("FAKE_PLATFORM") : "Pretence";
    return give_text((struct reply){room, value, size}, what == CL_PLATFORM_NAME ? name : "OpenCL 1.2");
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type types, cl_uint room, cl_device_id *ids, cl_uint *count) {
    *count = 0;
    for (const char *name = setting("FAKE_DEVICES"); *name && *count < MAX_DEVICES; ++*count) {
        int length = (int)strcspn(name, ",");
        snprintf(names[*count], sizeof *names, "%.*s", length, name);
        ids[*count] = (cl_device_id)names[*count];
        name += length + (name[length] == ',');
    }
    return *count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static bool is(cl_device_id id, const char *trait) {
    return strstr((const char *)id, trait) != NULL;
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t room, void *value, size_t *size) {
    const size_t group = is(id, "narrow") ? 32 : 256, sides[] = {group, group, group};
    const struct {
        cl_device_info what;
        const char *text;
        size_t size;
        cl_ulong number;
    } facts[] = {
        {CL_DEVICE_NAME, (const char *)id},
        {CL_DRIVER_VERSION, setting("FAKE_DRIVER")},
        {CL_DEVICE_VERSION, is(id, "ancient") ? "OpenCL 1.1" : "OpenCL 3.0"},
        {CL_DEVICE_OPENCL_C_VERSION, is(id, "dated") ? "OpenCL C 1.1" : "OpenCL C 1.2"},
        {CL_DEVICE_PROFILE, is(id, "embedded") ? "EMBEDDED_PROFILE" : "FULL_PROFILE"},
        {CL_DEVICE_EXTENSIONS, is(id, "long") ? "cl_khr_icd cles_khr_int64" : "cl_khr_icd"},
        {CL_DEVICE_TYPE, NULL, sizeof(cl_ulong), is(id, "processor") ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU},
        {CL_DEVICE_SINGLE_FP_CONFIG, NULL, sizeof(cl_ulong), CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST},
        {CL_DEVICE_GLOBAL_MEM_SIZE, NULL, sizeof(cl_ulong), 1 << 30},
        {CL_DEVICE_MAX_MEM_ALLOC_SIZE, NULL, sizeof(cl_ulong), is(id, "tiny") ? 1000 : 1 << 28},
        {CL_DEVICE_LOCAL_MEM_SIZE, NULL, sizeof(cl_ulong), is(id, "cramped") ? 1 << 10 : 32 << 10},
        {CL_DEVICE_MAX_WORK_GROUP_SIZE, NULL, sizeof(size_t), group},
        {CL_DEVICE_MAX_COMPUTE_UNITS, NULL, sizeof(cl_uint), 8},
        {CL_DEVICE_AVAILABLE, NULL, sizeof(cl_bool), !is(id, "absent")},
        {CL_DEVICE_COMPILER_AVAILABLE, NULL, sizeof(cl_bool), !is(id, "mute")},
        {CL_DEVICE_ENDIAN_LITTLE, NULL, sizeof(cl_bool), !is(id, "backwards")},
        {CL_DEVICE_HOST_UNIFIED_MEMORY, NULL, sizeof(cl_bool), !is(id, "card")},
    };
    const struct reply reply = {room, value, size};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        if (facts[i].what == what)
            return facts[i].text ? give_text(reply, facts[i].text) : give(reply, &facts[i].number, facts[i].size);
    return what == CL_DEVICE_MAX_WORK_ITEM_SIZES ? give(reply, sides, sizeof sides) : CL_INVALID_VALUE;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                           void (*notify)(const char *, const void *, size_t, void *), void *user, cl_int *code) {
    return create(__func__, code);
}

cl_int clReleaseContext(cl_context context) {
    return CL_SUCCESS;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id, cl_command_queue_properties properties,
                                      cl_int *code) {
    return create(__func__, code);
}

cl_int clFinish(cl_command_queue queue) {
    return outcome(__func__);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *code) {
    if (!create(__func__, code))
        return NULL;
    fake_live_buffers++;
    return calloc(bytes, 1);
}

cl_int clReleaseMemObject(cl_mem buffer) {
    fake_live_buffers--;
    free(buffer);
    return CL_SUCCESS;
}

static cl_int transfer(const char *function, void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return outcome(function);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem to, cl_bool waits, size_t offset, size_t bytes,
                            const void *from, cl_uint count, const cl_event *after, cl_event *event) {
    return transfer(__func__, (char *)to + offset, from, bytes);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool waits, size_t offset, size_t bytes, void *to,
                           cl_uint count, const cl_event *after, cl_event *event) {
    return transfer(__func__, to, (char *)from + offset, bytes);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                           size_t bytes, cl_uint count, const cl_event *after, cl_event *event) {
    return transfer(__func__, (char *)to + to_offset, (char *)from + from_offset, bytes);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *code) {
    note("source");
    return create(__func__, code);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *ids, const size_t *lengths,
                                     const unsigned char **binaries, cl_int *verdicts, cl_int *code) {
    note(*lengths == sizeof BINARY && memcmp(*binaries, BINARY, sizeof BINARY) == 0 ? "binary" : "damaged binary");
    return create(__func__, code);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    return strstr(options, "correctly-rounded") ? CL_INVALID_BUILD_OPTIONS : outcome(__func__);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info what, size_t room, void *value, size_t *size) {
    if (what == CL_PROGRAM_BINARIES)
        return transfer(__func__, *(void **)value, BINARY, sizeof BINARY);
    return give((struct reply){room, value, size}, &(size_t){sizeof BINARY}, sizeof(size_t));
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id id, cl_program_build_info what, size_t room, void *value,
                             size_t *size) {
    char log[10000];
    snprintf(log, sizeof log, "1:1: error: not today\n%*s", 9000, "the last word");
    return give_text((struct reply){room, value, size}, log);
}

cl_int clReleaseProgram(cl_program program) {
    return CL_SUCCESS;
}

/* Kernels are told apart by their addresses. */
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what, size_t room,
                                void *value, size_t *size) {
    (void)kernel;
    return what == CL_KERNEL_WORK_GROUP_SIZE ? clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, room, value, size)
                                             : CL_INVALID_VALUE;
}

cl_kernel clCreateKernel(cl_program program, const char *entry, cl_int *code) {
    static char kernels[4096];
    static size_t count;
    return create(__func__, code) ? (cl_kernel)&kernels[count++ % sizeof kernels] : NULL;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return index == 0 ? outcome(__func__) : CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *origin,
                              const size_t *items, const size_t *group_size, cl_uint count, const cl_event *after,
                              cl_event *event) {
    for (cl_uint axis = 1; axis < axes; axis++)
        if (items[axis] / group_size[axis] > 65535)
            return CL_INVALID_GLOBAL_WORK_SIZE;
    return outcome(__func__);
}
