/* Asking the debugger, or QEMU, for files and a console. */
#include "board.h"

#include <string.h>

enum operation { OPEN = 1, CLOSE = 2, PRINT = 4, WRITE = 5, READ = 6, LENGTH = 0xc, EXIT = 0x18 };
enum { READ_BINARY = 1, WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026, RUN_TIME_ERROR = 0x20023 };

static int32_t ask_host(enum operation operation, uintptr_t argument) {
    register int32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static bool transfer(enum operation operation, uintptr_t mode, const char *path, const void *data, size_t bytes) {
    int32_t file = ask_host(OPEN, (uintptr_t)(uintptr_t[]){(uintptr_t)path, mode, strlen(path)});
    if (file < 0)
        return false;
    int32_t left_over = ask_host(operation, (uintptr_t)(uintptr_t[]){(uintptr_t)file, (uintptr_t)data, bytes});
    int32_t length = ask_host(LENGTH, (uintptr_t)&file); /* 0 for a device */
    return ask_host(CLOSE, (uintptr_t)&file) == 0 && left_over == 0 && (size_t)length <= bytes;
}

bool host_read(const char *path, void *data, size_t bytes) {
    return transfer(READ, READ_BINARY, path, data, bytes);
}

bool host_write(const char *path, const void *data, size_t bytes) {
    return transfer(WRITE, WRITE_BINARY, path, data, bytes);
}

void host_print(const char *text) {
    ask_host(PRINT, (uintptr_t)text);
}

void host_exit(bool succeeded) {
    for (;;)
        ask_host(EXIT, succeeded ? APPLICATION_EXIT : RUN_TIME_ERROR);
}
