/* Preloaded into the program, it makes the system fail it once. FAULT is one of these, and FAULT_AT counts from 1.
 *
 *     kill    SIGKILL at that call which changes a file, half-way through if it is a write
 *     full    from that call on, the disk is full
 *     memory  that allocation fails, be it the program's or any library's; only if built with REFUSES_MEMORY
 *
 * Without a FAULT_AT it lists the calls that count on standard error. With NO_TMPFILE, files must have names. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static char fault;
static long fault_at, calls;
static pid_t victim; /* the programs that it starts, and its forks, are spared */

__attribute__((constructor)) static void start(void) {
    const char *kind = getenv("FAULT"), *number = getenv("FAULT_AT");
    fault = kind ? *kind : '\0';
    fault_at = number ? strtol(number, NULL, 10) : 0;
    victim = getpid();
    unsetenv("LD_PRELOAD");
}

static bool is_due(const char *call) {
    if (getpid() != victim)
        return false;
    if (!fault_at)
        syscall(SYS_write, STDERR_FILENO, call, strlen(call));
    return ++calls >= fault_at && fault_at;
}

static bool disk_fails(const char *call) {
    if ((fault != 'k' && fault != 'f') || !is_due(call))
        return false;
    if (fault == 'k')
        raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    if (calls + 1 == fault_at && fault != 'm' && getpid() == victim)
        syscall(SYS_write, descriptor, bytes, length / 2);
    return disk_fails("@write\n") ? -1 : syscall(SYS_write, descriptor, bytes, length);
}

int fsync(int descriptor) {
    (void)descriptor;
    return disk_fails("@fsync\n") ? -1 : 0; /* nothing here has to outlast the machine */
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return disk_fails("@link\n") ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    return disk_fails("@rename\n") ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    int mode = is_nameless || (flags & O_CREAT) ? va_arg(arguments, int) : 0;
    va_end(arguments);
    if (!is_nameless || !getenv("NO_TMPFILE"))
        return openat(AT_FDCWD, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}

#ifdef REFUSES_MEMORY
void *glibc_malloc(size_t bytes) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *memory, size_t bytes) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");

static bool memory_fails(void) {
    if (fault != 'm' || !is_due("@allocate\n") || calls > fault_at)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t bytes) {
    return memory_fails() ? NULL : glibc_malloc(bytes);
}

void *calloc(size_t count, size_t size) {
    return memory_fails() ? NULL : glibc_calloc(count, size);
}

void *realloc(void *memory, size_t bytes) {
    return memory_fails() ? NULL : glibc_realloc(memory, bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    *memory = memory_fails() ? NULL : glibc_memalign(alignment, bytes);
    return *memory ? 0 : ENOMEM;
}
#endif
