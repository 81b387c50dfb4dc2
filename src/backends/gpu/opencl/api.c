#include "backends/gpu/opencl/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const char *const LIBRARY_NAMES[] = {
#if defined(__APPLE__)
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
#elif defined(__ANDROID__)
    "libOpenCL.so",
    "libOpenCL-pixel.so",
    "libGLES_mali.so",
    "libPVROCL.so",
#else
    "libOpenCL.so.1",
    "libOpenCL.so",
#endif
};

#define ENTRY_POINT(name)                                                                                              \
    { "cl" #name, offsetof(struct opencl_api, name) }

static const struct {
    const char *name;
    size_t offset;
} ENTRY_POINTS[] = {
    ENTRY_POINT(GetPlatformIDs),
    ENTRY_POINT(GetPlatformInfo),
    ENTRY_POINT(GetDeviceIDs),
    ENTRY_POINT(GetDeviceInfo),
    ENTRY_POINT(CreateContext),
    ENTRY_POINT(ReleaseContext),
    ENTRY_POINT(CreateCommandQueue),
    ENTRY_POINT(Finish),
    ENTRY_POINT(CreateBuffer),
    ENTRY_POINT(ReleaseMemObject),
    ENTRY_POINT(EnqueueWriteBuffer),
    ENTRY_POINT(EnqueueReadBuffer),
    ENTRY_POINT(EnqueueCopyBuffer),
    ENTRY_POINT(CreateProgramWithSource),
    ENTRY_POINT(CreateProgramWithBinary),
    ENTRY_POINT(BuildProgram),
    ENTRY_POINT(GetProgramInfo),
    ENTRY_POINT(GetProgramBuildInfo),
    ENTRY_POINT(ReleaseProgram),
    ENTRY_POINT(CreateKernel),
    ENTRY_POINT(GetKernelWorkGroupInfo),
    ENTRY_POINT(SetKernelArg),
    ENTRY_POINT(EnqueueNDRangeKernel),
};
_Static_assert(COUNT_OF(ENTRY_POINTS) * sizeof(void *) == sizeof(struct opencl_api), "every member has a row");

static assay_status open_library(void **library, assay_error *error) {
    const char *chosen = getenv("ASSAY_OPENCL_LIBRARY");
    if (chosen && *chosen) {
        *library = dlopen(chosen, RTLD_NOW | RTLD_LOCAL);
        return *library ? ASSAY_OK
                        : FAIL(error, ASSAY_UNSUPPORTED, "cannot open the OpenCL library in ASSAY_OPENCL_LIBRARY: %s",
                               dlerror());
    }
    /* One that the process has already comes first: that is how simulators and tracers put themselves in between. */
    *library = dlopen(NULL, RTLD_NOW);
    if (*library && dlsym(*library, ENTRY_POINTS[0].name))
        return ASSAY_OK;
    for (size_t i = 0; i < COUNT_OF(LIBRARY_NAMES); i++) {
        *library = dlopen(LIBRARY_NAMES[i], RTLD_NOW | RTLD_LOCAL);
        if (*library)
            return ASSAY_OK;
    }
    return FAIL(error, ASSAY_UNSUPPORTED,
                "there is no OpenCL library (%s); install the OpenCL driver of your GPU, or PoCL to use the CPU",
                LIBRARY_NAMES[0]);
}

static bool is_forked;

static void note_fork(void) {
    is_forked = true;
}

assay_status opencl_check_process(assay_error *error) {
    return is_forked ? FAIL(error, ASSAY_UNSUPPORTED,
                            "OpenCL cannot be used in a process that was forked from one that had used it")
                     : ASSAY_OK;
}

assay_status opencl_load(struct opencl_api *api, assay_error *error) {
    void *library;
    TRY(open_library(&library, error));
    for (size_t i = 0; i < COUNT_OF(ENTRY_POINTS); i++) {
        void *function = dlsym(library, ENTRY_POINTS[i].name);
        if (!function)
            return FAIL(error, ASSAY_UNSUPPORTED, "the OpenCL library has no function %s", ENTRY_POINTS[i].name);
        memcpy((char *)api + ENTRY_POINTS[i].offset, &function, sizeof function);
    }
    return pthread_atfork(NULL, NULL, note_fork) == 0 ? ASSAY_OK : fail_no_memory(error);
}

static const struct {
    int32_t code;
    assay_status status;
    const char *cause;
} FAILURES[] = {
    {OPENCL_DEVICE_NOT_AVAILABLE, ASSAY_NO_RESOURCES, "the device is not available"},
    {OPENCL_MEM_OBJECT_ALLOCATION_FAILURE, ASSAY_NO_RESOURCES, "out of device memory"},
    {OPENCL_OUT_OF_RESOURCES, ASSAY_NO_RESOURCES, "the device is out of memory or other resources"},
    {OPENCL_OUT_OF_HOST_MEMORY, ASSAY_NO_RESOURCES, "the driver is out of memory"},
    {OPENCL_BUILD_PROGRAM_FAILURE, ASSAY_INTERNAL, "the driver's compiler refuses it"},
    {OPENCL_INVALID_KERNEL_NAME, ASSAY_INTERNAL, "its text has no such kernel"},
    {OPENCL_INVALID_ARG_SIZE, ASSAY_INTERNAL, "its parameters have another size on the device"},
    {OPENCL_INVALID_WORK_GROUP_SIZE, ASSAY_NO_RESOURCES, "its groups are too large for the device"},
    {OPENCL_INVALID_WORK_ITEM_SIZE, ASSAY_NO_RESOURCES, "its groups are too long for the device"},
};

assay_status opencl_check(int32_t code, const char *action, assay_error *error) {
    if (code == OPENCL_SUCCESS)
        return ASSAY_OK;
    for (size_t i = 0; i < COUNT_OF(FAILURES); i++)
        if (FAILURES[i].code == code)
            return FAIL(error, FAILURES[i].status, "cannot %s: %s (OpenCL error %d)", action, FAILURES[i].cause, code);
    return FAIL(error, ASSAY_INTERNAL, "cannot %s: OpenCL error %d", action, code);
}
