/* Control groups' quotas, read from a made-up /proc and /sys. The formats are those of proc(5) and cgroups(7). */
#include "base/file.h"
#include "base/process.h"
#include "base/processors.h"
#include "support/network.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct machine {
    const char *groups, *top, *type;
    const char *files[5][2]; /* below the mount, each with its content */
    size_t processors;
};

#define V1 "cgroup cgroup rw,cpu,cpuacct"
#define V2 "cgroup2 cgroup2 rw,nsdelegate"
#define QUOTA "cpu.cfs_quota_us"
#define PERIOD "cpu.cfs_period_us"

static const struct machine MACHINES[] = {
    {"0::/\n", "/", V2, {{"cpu.max", "150000 100000\n"}}, 2},
    {"0::/\n", "/", V2, {{"cpu.max", "max 100000\n"}}, MAX_THREADS},
    {"0::/\n", "/", V2, {{"cpu.max", "150000"}}, MAX_THREADS},
    {"0::/a/b\n", "/", V2, {{"a/cpu.max", "800000 100000\n"}, {"a/b/cpu.max", "300000 100000\n"}}, 3},
    {"0::/a/b\n", "/", V2, {{"a/cpu.max", "1000 100000\n"}, {"a/b/cpu.max", "max 100000\n"}}, 1},
    {"0::/a\n", "/", V2, {{"a/b/cpu.max", "100000 100000\n"}}, MAX_THREADS},
    {"3:cpuset:/\n2:cpuacct,cpu:/a\n0::/\n",
     "/",
     V1,
     {{QUOTA, "-1\n"}, {"a/" QUOTA, "200000\n"}, {"a/" PERIOD, "50000\n"}},
     4},
    {"2:cpu:/docker/7\n", "/docker/7", V1, {{QUOTA, "500000\n"}, {PERIOD, "100000\n"}}, 5},
    {"2:cpu:/docker/7/a\n", "/docker/7", V1, {{"a/" QUOTA, "600000\n"}, {"a/" PERIOD, "100000\n"}}, 6},
    {"2:cpu:/docker/77\n", "/docker/7", V1, {{QUOTA, "500000\n"}, {PERIOD, "100000\n"}}, MAX_THREADS},
    {"2:cpu:/\n", "/", "cgroup cgroup rw,cpuset", {{QUOTA, "500000\n"}, {PERIOD, "100000\n"}}, MAX_THREADS},
    {"", "/", V2, {{"cpu.max", "100000 100000\n"}}, MAX_THREADS},
};

static void put(struct arena *arena, const char *folder, const char *name, const char *content) {
    struct bytes bytes = {(const uint8_t *)content, strlen(content)};
    ASSERT_OK(file_create(arena_format(arena, "%s/%s", folder, name), &bytes, 1, &test_error));
}

static size_t processors_of(const struct machine *machine, struct arena *arena) {
    char folder[] = "/tmp/assay-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(mkdir(arena_format(arena, "%s/a", folder), 0700), 0);
    assert_int_equal(mkdir(arena_format(arena, "%s/a/b", folder), 0700), 0);
    put(arena, folder, "cgroup", machine->groups);
    put(arena, folder, "mountinfo",
        arena_format(arena, "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n37 22 0:33 %s %s rw shared:9 - %s\n", machine->top,
                     folder, machine->type));
    for (size_t i = 0; machine->files[i][0]; i++)
        put(arena, folder, machine->files[i][0], machine->files[i][1]);
    size_t processors = processors_in_quota(folder);
    remove_folder(folder);
    return processors;
}

static void the_tightest_quota_on_the_way_to_the_root_counts(void **state) {
    (void)state;
    struct arena arena = {.allocator = &system_allocator};
    for (size_t i = 0; i < COUNT_OF(MACHINES); i++)
        if (processors_of(&MACHINES[i], &arena) != MACHINES[i].processors)
            FAIL_TEST("machine %zu should have %zu processors", i, MACHINES[i].processors);
    arena_release(&arena);
    assert_int_equal(processors_in_quota("/nowhere"), MAX_THREADS);
}

static void affinity_counts(void **state) {
    (void)state;
    cpu_set_t allowed, one;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    CPU_ZERO(&one);
    for (int i = 0; CPU_COUNT(&one) == 0; i++)
        if (CPU_ISSET(i, &allowed))
            CPU_SET(i, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(available_processors(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof allowed, &allowed), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_on_the_way_to_the_root_counts),
        cmocka_unit_test(affinity_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
