/* How every output is written: as a draft, which takes the file's place only once all of it has reached the disk. This
 * stands on the C library alone, so that the program can share it. A function that fails sets errno. */
#ifndef BASE_DRAFT_H
#define BASE_DRAFT_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct draft {
    int descriptor;
    bool is_stream;             /* a pipe, a device or /dev/stdout: it cannot be replaced, so it is written directly */
    char destination[PATH_MAX]; /* where the path's symbolic links lead */
    char name[PATH_MAX];        /* empty while it has none, so that not even a kill leaves it behind */
};

/* The draft has the owner and permissions of the file that is there, or else `mode` less the umask. Whether this
 * succeeds or not, the draft must be closed. */
bool draft_open(struct draft *draft, const char *path, unsigned mode);
bool draft_sync(struct draft *draft);
/* Of a draft that has been synced. */
bool draft_publish(struct draft *draft);
/* Discards a draft that was not published. It leaves errno as it is. */
void draft_close(struct draft *draft);

bool write_all(int descriptor, const void *bytes, size_t length);
/* Whether a draft could be opened. It leaves no trace, and does not wait for a pipe's reader. */
bool draft_is_possible(const char *path);

/* Whether an errno means that something has run out. */
bool is_shortage(int cause);

#endif
