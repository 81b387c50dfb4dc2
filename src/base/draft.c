#include "draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MOST_LINKS = 40, LONGEST_STEM = NAME_MAX - 32, PERMISSIONS = 0777 };

static bool fail_with(int cause) {
    errno = cause;
    return false;
}

static bool fits(int length) {
    return (length >= 0 && length < PATH_MAX) || fail_with(ENAMETOOLONG);
}

/* With its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static bool find_folder(const char *path, char folder[PATH_MAX]) {
    return fits(snprintf(folder, PATH_MAX, "%.*s.", folder_length(path), path));
}

/* Such a link stands for an open file, whatever its text says. */
static bool is_descriptor_link(const char *path) {
    char folder[PATH_MAX];
    struct statfs system;
    return find_folder(path, folder) && statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Unlike realpath, it follows a link to a file that does not exist yet. */
static bool follow_links(struct draft *draft) {
    for (int links = 0; links < MOST_LINKS; links++) {
        char target[PATH_MAX];
        ssize_t length = readlink(draft->destination, target, sizeof target);
        if (length < 0)
            return true;
        if (is_descriptor_link(draft->destination))
            return draft->is_stream = true;
        int kept = *target == '/' ? 0 : folder_length(draft->destination);
        if (!fits(kept + (int)length))
            return false;
        memcpy(draft->destination + kept, target, (size_t)length);
        draft->destination[kept + length] = '\0';
    }
    return fail_with(ELOOP);
}

/* `old` has no links if there is no such file. */
static bool find_destination(struct draft *draft, const char *path, struct stat *old) {
    *draft = (struct draft){.descriptor = -1};
    *old = (struct stat){0};
    bool exists = stat(path, old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return false;
    if (S_ISDIR(old->st_mode))
        return fail_with(EISDIR);
    draft->is_stream = exists && !S_ISREG(old->st_mode);
    if (!fits(snprintf(draft->destination, PATH_MAX, "%s", path)) || !follow_links(draft))
        return false;
    /* Renaming would get round a file's protection. */
    return !exists || draft->is_stream || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

/* One of the process's own descriptors is shared, so that what else goes there keeps its place. */
static int open_stream(const char *path, const struct stat *stream) {
    const char *name = path + folder_length(path);
    char *end;
    int own = (int)strtol(name, &end, 10);
    struct stat info;
    bool is_own =
        end > name && !*end && fstat(own, &info) == 0 && info.st_dev == stream->st_dev && info.st_ino == stream->st_ino;
    return is_own ? fcntl(own, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
}

static bool link_as(const struct draft *draft, const char *path) {
    char link[48];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", draft->descriptor);
    return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Creates the draft, if it is not open yet. */
static bool give_name(struct draft *draft, mode_t mode) {
    static atomic_uint serial;
    int stem = folder_length(draft->destination) + LONGEST_STEM;
    /* In a container, a process that was killed may have had the same number. */
    while (fits(snprintf(draft->name, PATH_MAX, "%.*s.%d-%u.tmp", stem, draft->destination, getpid(), serial++))) {
        if (draft->descriptor >= 0
                ? link_as(draft, draft->name)
                : (draft->descriptor = open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    draft->name[0] = '\0';
    return false;
}

static bool create(struct draft *draft, const struct stat *old, mode_t mode) {
    char folder[PATH_MAX];
    mode = old->st_nlink ? S_IRUSR | S_IWUSR : mode;
    if (find_folder(draft->destination, folder) && access("/proc/self/fd", X_OK) == 0)
        draft->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (draft->descriptor < 0 && !give_name(draft, mode))
        return false;
    if (old->st_nlink) {
        /* Only root may give a file away, and what the old group could do is not for another. */
        bool has_group = fchown(draft->descriptor, old->st_uid, old->st_gid) == 0 ||
                         fchown(draft->descriptor, (uid_t)-1, old->st_gid) == 0;
        (void)fchmod(draft->descriptor, old->st_mode & PERMISSIONS & (has_group ? PERMISSIONS : ~S_IRWXG));
    }
    return true;
}

bool draft_open(struct draft *draft, const char *path, unsigned mode) {
    struct stat old;
    if (!find_destination(draft, path, &old))
        return false;
    if (!draft->is_stream)
        return create(draft, &old, mode);
    draft->descriptor = open_stream(draft->destination, &old);
    return draft->descriptor >= 0;
}

static bool sync_descriptor(int descriptor) {
    return fsync(descriptor) == 0 || errno == EINVAL; /* it has nothing of the kind */
}

bool draft_sync(struct draft *draft) {
    return draft->is_stream || sync_descriptor(draft->descriptor);
}

/* Without this, a power cut could bring the old file back. A folder may be writable and yet not readable. */
static bool sync_folder(const char *path) {
    char folder[PATH_MAX];
    int descriptor = find_folder(path, folder) ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return errno == EACCES;
    bool is_synced = sync_descriptor(descriptor);
    int cause = errno;
    (void)close(descriptor);
    return is_synced || fail_with(cause);
}

/* No call puts a file without a name in another's place, so it has one for a moment. */
static bool take_place(struct draft *draft) {
    if (!*draft->name && link_as(draft, draft->destination))
        return true;
    if (!*draft->name && (errno != EEXIST || !give_name(draft, 0)))
        return false;
    if (rename(draft->name, draft->destination) != 0)
        return false;
    draft->name[0] = '\0';
    return true;
}

bool draft_publish(struct draft *draft) {
    return draft->is_stream || (take_place(draft) && sync_folder(draft->destination));
}

void draft_close(struct draft *draft) {
    int cause = errno;
    if (*draft->name)
        (void)unlink(draft->name);
    if (draft->descriptor >= 0)
        (void)close(draft->descriptor);
    errno = cause;
}

bool write_all(int descriptor, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, length - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

bool draft_is_possible(const char *path) {
    struct draft draft;
    struct stat old;
    bool is_possible = find_destination(&draft, path, &old) && (draft.is_stream || create(&draft, &old, 0));
    draft_close(&draft);
    return is_possible;
}

bool is_shortage(int cause) {
    return cause == ENOMEM || cause == ENOSPC || cause == EDQUOT || cause == EMFILE || cause == ENFILE ||
           cause == EFBIG;
}
