/* The part of the OpenCL 1.2 interface that we call, so that building needs no OpenCL headers. */
#ifndef BACKENDS_GPU_OPENCL_API_H
#define BACKENDS_GPU_OPENCL_API_H

#include "plan/device.h"

/* Opaque. A `struct device_buffer` is OpenCL's memory object, and a `struct device_kernel` its kernel. */
struct opencl_platform;
struct opencl_device_id;
struct opencl_context;
struct opencl_queue;
struct opencl_program;
struct opencl_event;

/* Each is the specification's constant of the same name, with CL_ for OPENCL_. */
enum {
    OPENCL_SUCCESS = 0,
    OPENCL_DEVICE_NOT_AVAILABLE = -2,
    OPENCL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    OPENCL_OUT_OF_RESOURCES = -5,
    OPENCL_OUT_OF_HOST_MEMORY = -6,
    OPENCL_BUILD_PROGRAM_FAILURE = -11,
    OPENCL_INVALID_KERNEL_NAME = -46,
    OPENCL_INVALID_ARG_SIZE = -51,
    OPENCL_INVALID_WORK_GROUP_SIZE = -54,
    OPENCL_INVALID_WORK_ITEM_SIZE = -55,

    OPENCL_PLATFORM_VERSION = 0x0901,
    OPENCL_PLATFORM_NAME = 0x0902,
    OPENCL_DEVICE_TYPE = 0x1000,
    OPENCL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    OPENCL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    OPENCL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
    OPENCL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    OPENCL_DEVICE_SINGLE_FP_CONFIG = 0x101B,
    OPENCL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
    OPENCL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    OPENCL_DEVICE_ENDIAN_LITTLE = 0x1026,
    OPENCL_DEVICE_AVAILABLE = 0x1027,
    OPENCL_DEVICE_COMPILER_AVAILABLE = 0x1028,
    OPENCL_DEVICE_NAME = 0x102B,
    OPENCL_DRIVER_VERSION = 0x102D,
    OPENCL_DEVICE_PROFILE = 0x102E,
    OPENCL_DEVICE_VERSION = 0x102F,
    OPENCL_DEVICE_EXTENSIONS = 0x1030,
    OPENCL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    OPENCL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT = 0x103A,
    OPENCL_DEVICE_OPENCL_C_VERSION = 0x103D,
    OPENCL_CONTEXT_PLATFORM = 0x1084,
    OPENCL_PROGRAM_BINARY_SIZES = 0x1165,
    OPENCL_PROGRAM_BINARIES = 0x1166,
    OPENCL_PROGRAM_BUILD_LOG = 0x1183,
    OPENCL_KERNEL_WORK_GROUP_SIZE = 0x11B0,

    OPENCL_DEVICE_TYPE_CPU = 1 << 1,
    OPENCL_DEVICE_TYPE_GPU = 1 << 2,
    OPENCL_DEVICE_TYPE_ACCELERATOR = 1 << 3,
    OPENCL_FP_DENORM = 1 << 0,
    OPENCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
    OPENCL_MEM_READ_WRITE = 1 << 0,
    OPENCL_MEM_ALLOC_HOST_PTR = 1 << 4
};
#define OPENCL_DEVICE_TYPE_ALL 0xFFFFFFFFU

/* The member `Finish` is the function clFinish, and so on. */
struct opencl_api {
    int32_t (*GetPlatformIDs)(uint32_t room, struct opencl_platform **platforms, uint32_t *count);
    int32_t (*GetPlatformInfo)(struct opencl_platform *platform, uint32_t what, size_t room, void *value, size_t *size);
    int32_t (*GetDeviceIDs)(struct opencl_platform *platform, uint64_t types, uint32_t room,
                            struct opencl_device_id **ids, uint32_t *count);
    int32_t (*GetDeviceInfo)(struct opencl_device_id *id, uint32_t what, size_t room, void *value, size_t *size);

    struct opencl_context *(*CreateContext)(const intptr_t *properties, uint32_t count,
                                            struct opencl_device_id *const *ids,
                                            void (*notify)(const char *, const void *, size_t, void *), void *user,
                                            int32_t *code);
    int32_t (*ReleaseContext)(struct opencl_context *context);
    struct opencl_queue *(*CreateCommandQueue)(struct opencl_context *context, struct opencl_device_id *id,
                                               uint64_t properties, int32_t *code);
    int32_t (*Finish)(struct opencl_queue *queue);

    struct device_buffer *(*CreateBuffer)(struct opencl_context *context, uint64_t flags, size_t bytes, void *host,
                                          int32_t *code);
    int32_t (*ReleaseMemObject)(struct device_buffer *buffer);
    int32_t (*EnqueueWriteBuffer)(struct opencl_queue *queue, struct device_buffer *to, uint32_t waits, size_t offset,
                                  size_t bytes, const void *from, uint32_t after_count,
                                  struct opencl_event *const *after, struct opencl_event **event);
    int32_t (*EnqueueReadBuffer)(struct opencl_queue *queue, struct device_buffer *from, uint32_t waits, size_t offset,
                                 size_t bytes, void *to, uint32_t after_count, struct opencl_event *const *after,
                                 struct opencl_event **event);
    int32_t (*EnqueueCopyBuffer)(struct opencl_queue *queue, struct device_buffer *from, struct device_buffer *to,
                                 size_t from_offset, size_t to_offset, size_t bytes, uint32_t after_count,
                                 struct opencl_event *const *after, struct opencl_event **event);

    struct opencl_program *(*CreateProgramWithSource)(struct opencl_context *context, uint32_t count,
                                                      const char **texts, const size_t *lengths, int32_t *code);
    struct opencl_program *(*CreateProgramWithBinary)(struct opencl_context *context, uint32_t count,
                                                      struct opencl_device_id *const *ids, const size_t *lengths,
                                                      const unsigned char **binaries, int32_t *verdicts, int32_t *code);
    int32_t (*BuildProgram)(struct opencl_program *program, uint32_t count, struct opencl_device_id *const *ids,
                            const char *options, void (*notify)(struct opencl_program *, void *), void *user);
    int32_t (*GetProgramInfo)(struct opencl_program *program, uint32_t what, size_t room, void *value, size_t *size);
    int32_t (*GetProgramBuildInfo)(struct opencl_program *program, struct opencl_device_id *id, uint32_t what,
                                   size_t room, void *value, size_t *size);
    int32_t (*ReleaseProgram)(struct opencl_program *program);

    struct device_kernel *(*CreateKernel)(struct opencl_program *program, const char *entry, int32_t *code);
    int32_t (*GetKernelWorkGroupInfo)(struct device_kernel *kernel, struct opencl_device_id *id, uint32_t what,
                                      size_t room, void *value, size_t *size);
    int32_t (*SetKernelArg)(struct device_kernel *kernel, uint32_t index, size_t size, const void *value);
    int32_t (*EnqueueNDRangeKernel)(struct opencl_queue *queue, struct device_kernel *kernel, uint32_t axes,
                                    const size_t *origin, const size_t *items, const size_t *group_size,
                                    uint32_t after_count, struct opencl_event *const *after,
                                    struct opencl_event **event);
};

/* The library then stays open. */
MUST_USE assay_status opencl_load(struct opencl_api *api, assay_error *error);

/* Fails in a process that was forked after the library was opened: a call would wait for threads that it lacks. */
MUST_USE assay_status opencl_check_process(assay_error *error);

/* ASSAY_OK for OPENCL_SUCCESS; otherwise "cannot `action`", with the cause and the status that `code` calls for. */
MUST_USE assay_status opencl_check(int32_t code, const char *action, assay_error *error);

#endif
