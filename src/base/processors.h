/* How many threads this process can keep busy. */
#ifndef BASE_PROCESSORS_H
#define BASE_PROCESSORS_H

#include <stddef.h>

enum { MAX_THREADS = 1024 };

/* The processors on which the calling thread may run. */
size_t processors_in_affinity(void);
/* Those, or fewer if control groups say so. Quotas are read once, on the first call. */
size_t available_processors(void);

/* The smallest CPU quota, rounded up, of a process's control groups and their ancestors, in version 1 or 2; or
 * MAX_THREADS. `process` is its folder in /proc. */
size_t processors_in_quota(const char *process);

#endif
