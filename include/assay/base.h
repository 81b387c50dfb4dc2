/* Statuses, errors, allocators and callbacks. */
#ifndef ASSAY_BASE_H
#define ASSAY_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define ASSAY_API __attribute__((visibility("default")))
#else
#define ASSAY_API
#endif

#define ASSAY_VERSION "0.1.0"

/* The version of the library in use, which may be newer than ASSAY_VERSION. */
ASSAY_API const char *assay_version(void);

typedef enum assay_status {
    ASSAY_OK = 0,
    ASSAY_BAD_ARGUMENT = 1, /* the call is wrong: an unknown name, an index out of range, a missing input */
    ASSAY_BAD_FILE = 2,     /* a file cannot be opened, or is not what it should be */
    ASSAY_BAD_MODEL = 3,    /* the model contradicts itself or its format */
    ASSAY_BAD_INPUT = 4,    /* a tensor's type, shape or values do not suit the model */
    ASSAY_UNSUPPORTED = 5,  /* valid, but beyond this build of Assay */
    ASSAY_NO_RESOURCES = 6, /* out of memory, threads or disk space */
    ASSAY_INTERNAL = 7,     /* a bug in Assay */
    ASSAY_CANCELLED = 8     /* a run was cancelled, interrupted or timed out */
} assay_status;

typedef struct assay_error {
    assay_status status;
    char message[2048]; /* outermost context first: `model.onnx: node "probs" (Softmax): axis 4 does not exist ...` */
} assay_error;

/* Both functions may be called from any thread that calls Assay. `alignment` is a power of two. */
typedef struct assay_allocator {
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* NULL when memory has run out */
    void (*release)(void *user, void *memory);
    void *user;
} assay_allocator;

/* True ends the run with ASSAY_CANCELLED. */
typedef bool assay_poll_fn(void *user);
/* While the calling thread runs, verifies or trains any model, it calls the function about ten times a second. That is
 * how an interpreter gets to handle its signals. NULL ends this. */
ASSAY_API void assay_set_thread_poll(assay_poll_fn *function, void *user);

/* `task` is for people: "calibrating". `total` is 0 where it is not known beforehand. */
typedef void assay_progress_fn(void *user, const char *task, size_t done, size_t total);

/* Receives text piece by piece. The library itself never prints. */
typedef void assay_write_fn(void *user, const char *text, size_t length);

#ifdef __cplusplus
}
#endif

#endif
