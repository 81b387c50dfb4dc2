#include "sweep/shortage.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

int real_memalign(void **memory, size_t alignment, size_t bytes) __asm__("__real_posix_memalign");
int scarce_memalign(void **memory, size_t alignment, size_t bytes) __asm__("__wrap_posix_memalign");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *scarce_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void real_free(void *memory) __asm__("__real_free");
void counted_free(void *memory) __asm__("__wrap_free");
void *real_mmap(void *place, size_t bytes, int access, int flags, int file, off_t offset) __asm__("__real_mmap");
void *scarce_mmap(void *place, size_t bytes, int access, int flags, int file, off_t offset) __asm__("__wrap_mmap");
int real_munmap(void *place, size_t bytes) __asm__("__real_munmap");
int counted_munmap(void *place, size_t bytes) __asm__("__wrap_munmap");
int real_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                void *argument) __asm__("__real_pthread_create");
int scarce_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                  void *argument) __asm__("__wrap_pthread_create");

enum { ORIGIN_DEPTH = 16 };

static atomic_size_t requests;
static atomic_long holdings;
static size_t refused_request;
static void (*listener)(size_t number);
static void *origin[ORIGIN_DEPTH];
static int origin_depth;

void shortage_start(size_t refused, void (*on_request)(size_t number)) {
    requests = 0;
    refused_request = refused;
    listener = on_request;
}

bool shortage_has_refused(void) {
    return refused_request > 0 && requests >= refused_request;
}

long shortage_holdings(void) {
    return holdings;
}

void shortage_print_origin(void) {
    backtrace_symbols_fd(origin, origin_depth, STDERR_FILENO);
}

static bool grants(void) {
    size_t number = ++requests;
    if (listener)
        listener(number);
    if (number != refused_request)
        return true;
    origin_depth = backtrace(origin, ORIGIN_DEPTH);
    errno = ENOMEM;
    return false;
}

int scarce_memalign(void **memory, size_t alignment, size_t bytes) {
    int cause = grants() ? real_memalign(memory, alignment, bytes) : ENOMEM;
    holdings += cause == 0;
    return cause;
}

void *scarce_calloc(size_t count, size_t size) {
    void *memory = grants() ? real_calloc(count, size) : NULL;
    holdings += memory != NULL;
    return memory;
}

void counted_free(void *memory) {
    holdings -= memory != NULL;
    real_free(memory);
}

void *scarce_mmap(void *place, size_t bytes, int access, int flags, int file, off_t offset) {
    void *mapping = grants() ? real_mmap(place, bytes, access, flags, file, offset) : MAP_FAILED;
    holdings += mapping != MAP_FAILED;
    return mapping;
}

int counted_munmap(void *place, size_t bytes) {
    holdings--;
    return real_munmap(place, bytes);
}

/* A pool tries each thread again without attributes, and it is the second try that counts. */
int scarce_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    return !attributes && grants() ? real_thread(thread, attributes, start, argument) : EAGAIN;
}
