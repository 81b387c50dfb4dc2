#include "base/processors.h"

#include "base/arithmetic.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_PATH = 1024 }; /* the widths in the formats below are one less */

static FILE *open_in(const char *folder, const char *name) {
    char path[LONGEST_PATH];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length > 0 && length < LONGEST_PATH ? fopen(path, "re") : NULL;
}

/* The file's first or second word. It is 0 if the file is missing, or the word is no number, as "max" is. */
static long long read_number(const char *folder, const char *name, bool is_second) {
    char line[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    const char *word = fgets(line, sizeof line, file);
    (void)fclose(file);
    if (word && is_second)
        word = strchr(word, ' ');
    return word ? strtoll(word, NULL, 10) : 0;
}

static size_t quota_of_group(const char *folder, bool is_version_2) {
    long long quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota <= 0)
        return MAX_THREADS;
    long long period = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
    return period > 0 ? (size_t)clamp_int((quota - 1) / period + 1, 1, MAX_THREADS) : MAX_THREADS;
}

static bool lists_cpu(const char *controllers) {
    for (const char *item = controllers; *item; item += strspn(item, ",")) {
        size_t length = strcspn(item, ",");
        if (length == 3 && strncmp(item, "cpu", length) == 0)
            return true;
        item += length;
    }
    return false;
}

/* From lines of "ID:CONTROLLERS:GROUP", where version 2 names no controllers. */
static bool find_group(const char *process, bool is_version_2, char group[LONGEST_PATH]) {
    FILE *file = open_in(process, "cgroup");
    if (!file)
        return false;
    bool found = false;
    for (char line[2 * LONGEST_PATH], controllers[LONGEST_PATH]; !found && fgets(line, sizeof line, file);)
        found = is_version_2
                    ? sscanf(line, "0::%1023[^\n]", group) == 1
                    : sscanf(line, "%*[^:]:%1023[^:]:%1023[^\n]", controllers, group) == 2 && lists_cpu(controllers);
    (void)fclose(file);
    return found;
}

/* What lies at `mount` is the group `top`, which in a container is seldom the root of the hierarchy. */
static size_t quota_up_from(const char *group, const char *top, const char *mount, bool is_version_2) {
    size_t shared = strcmp(top, "/") == 0 ? 0 : strlen(top), processors = MAX_THREADS;
    if (strncmp(group, top, shared) != 0 || (group[shared] != '/' && group[shared] != '\0'))
        return processors;
    char folder[2 * LONGEST_PATH];
    (void)snprintf(folder, sizeof folder, "%s%s", mount, strcmp(group, "/") == 0 ? "" : group + shared);
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + strlen(mount), '/')) {
        *end = '\0';
        processors = min_size(processors, quota_of_group(folder, is_version_2));
    }
    return processors;
}

/* The line reads "ID PARENT DEVICE TOP MOUNT ... - TYPE SOURCE OPTIONS". */
static size_t quota_in_mount(const char *process, const char *line) {
    char top[LONGEST_PATH], mount[LONGEST_PATH], controllers[LONGEST_PATH], group[LONGEST_PATH];
    const char *type = strstr(line, " - cgroup");
    if (!type || sscanf(line, "%*s %*s %*s %1023s %1023s", top, mount) != 2 ||
        sscanf(type, " - %*s %*s %1023s", controllers) != 1)
        return MAX_THREADS;
    bool is_version_2 = strstr(type, " - cgroup2 ") == type;
    if (!(is_version_2 || lists_cpu(controllers)) || !find_group(process, is_version_2, group))
        return MAX_THREADS;
    return quota_up_from(group, top, mount, is_version_2);
}

size_t processors_in_quota(const char *process) {
    size_t processors = MAX_THREADS;
    FILE *file = open_in(process, "mountinfo");
    if (!file)
        return processors;
    for (char line[4 * LONGEST_PATH]; fgets(line, sizeof line, file);)
        processors = min_size(processors, quota_in_mount(process, line));
    (void)fclose(file);
    return processors;
}

size_t processors_in_affinity(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (size_t)CPU_COUNT(&allowed);
#endif
    return (size_t)clamp_int(sysconf(_SC_NPROCESSORS_ONLN), 1, MAX_THREADS);
}

size_t available_processors(void) {
    static atomic_size_t in_quota;
    if (in_quota == 0)
        in_quota = processors_in_quota("/proc/self");
    return min_size(processors_in_affinity(), in_quota);
}
