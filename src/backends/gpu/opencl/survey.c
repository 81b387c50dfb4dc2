#include "backends/gpu/opencl/survey.h"

#include "base/arithmetic.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES_OF_PLATFORM = 64, MAX_AXES = 16 };

static struct {
    struct opencl_api api;
    struct arena arena;
    struct opencl_candidates candidates;
    bool out_of_memory, is_settled;
    assay_error failure;
} found = {.arena = {.allocator = &system_allocator}};

/* A question that the driver does not answer yields 0, or an empty text. */
static uint64_t ask_wide(struct opencl_device_id *id, uint32_t what) {
    uint64_t value = 0;
    return found.api.GetDeviceInfo(id, what, sizeof value, &value, NULL) == OPENCL_SUCCESS ? value : 0;
}

static uint32_t ask_narrow(struct opencl_device_id *id, uint32_t what) {
    uint32_t value = 0;
    return found.api.GetDeviceInfo(id, what, sizeof value, &value, NULL) == OPENCL_SUCCESS ? value : 0;
}

static char *room_for_text(size_t size) {
    char *text = ARENA_ARRAY(&found.arena, char, size + 1);
    found.out_of_memory |= !text;
    return text;
}

/* Some drivers pad their names. */
static const char *trimmed(char *text) {
    for (size_t length = strlen(text); length && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text + strspn(text, " ");
}

static const char *ask_text(struct opencl_device_id *id, uint32_t what) {
    size_t size = 0;
    char *text = found.api.GetDeviceInfo(id, what, 0, NULL, &size) == OPENCL_SUCCESS ? room_for_text(size) : NULL;
    return text && found.api.GetDeviceInfo(id, what, size, text, NULL) == OPENCL_SUCCESS ? trimmed(text) : "";
}

static const char *ask_platform(struct opencl_platform *platform, uint32_t what) {
    size_t size = 0;
    char *text =
        found.api.GetPlatformInfo(platform, what, 0, NULL, &size) == OPENCL_SUCCESS ? room_for_text(size) : NULL;
    return text && found.api.GetPlatformInfo(platform, what, size, text, NULL) == OPENCL_SUCCESS ? trimmed(text) : "";
}

/* Groups extend along the first axis alone. */
static size_t largest_group(struct opencl_device_id *id) {
    size_t total = 0, along[MAX_AXES] = {0};
    (void)found.api.GetDeviceInfo(id, OPENCL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof total, &total, NULL);
    (void)found.api.GetDeviceInfo(id, OPENCL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof along, along, NULL);
    return min_size(total, along[0]);
}

/* Of a text such as "OpenCL C 1.2 PoCL". */
static bool is_at_least_1_2(const char *version) {
    char *end;
    long major = strtol(version + strcspn(version, "0123456789"), &end, 10);
    return major > 1 || (major == 1 && *end == '.' && strtol(end + 1, NULL, 10) >= 2);
}

static const char *obstacle_of(const struct opencl_candidate *candidate) {
    struct opencl_device_id *id = candidate->id;
    if (!is_at_least_1_2(candidate->info.version))
        return "it is older than OpenCL 1.2";
    if (!ask_narrow(id, OPENCL_DEVICE_AVAILABLE))
        return "its driver says that it is not available";
    if (!ask_narrow(id, OPENCL_DEVICE_COMPILER_AVAILABLE))
        return "its driver has no compiler";
    if (!is_at_least_1_2(ask_text(id, OPENCL_DEVICE_OPENCL_C_VERSION)))
        return "its compiler is older than OpenCL C 1.2";
    if (!ask_narrow(id, OPENCL_DEVICE_ENDIAN_LITTLE))
        return "it is big-endian";
    if (strcmp(ask_text(id, OPENCL_DEVICE_PROFILE), "FULL_PROFILE") != 0 &&
        !strstr(ask_text(id, OPENCL_DEVICE_EXTENSIONS), "cles_khr_int64"))
        return "it has no 64-bit integers";
    if (candidate->limits.group_size < LEAST_GROUP_SIZE)
        return "its groups hold fewer than 64 items";
    return candidate->limits.local_bytes < LEAST_LOCAL_BYTES ? "it has less than 16 KB of local memory" : NULL;
}

/* From the worst to the best. */
static const struct {
    uint64_t type;
    const char *name;
} KINDS[] = {{0, "other"},
             {OPENCL_DEVICE_TYPE_CPU, "cpu"},
             {OPENCL_DEVICE_TYPE_ACCELERATOR, "accelerator"},
             {OPENCL_DEVICE_TYPE_GPU, "gpu"}};

static struct opencl_candidate describe(struct opencl_platform *platform, struct opencl_device_id *id) {
    uint64_t type = ask_wide(id, OPENCL_DEVICE_TYPE), floats = ask_wide(id, OPENCL_DEVICE_SINGLE_FP_CONFIG);
    size_t units = max_size(ask_narrow(id, OPENCL_DEVICE_MAX_COMPUTE_UNITS), 1);
    unsigned kind = COUNT_OF(KINDS) - 1;
    while (kind && !(type & KINDS[kind].type))
        kind--;
    struct opencl_candidate candidate = {
        .info = {.name = ask_text(id, OPENCL_DEVICE_NAME),
                 .kind = KINDS[kind].name,
                 .platform = ask_platform(platform, OPENCL_PLATFORM_NAME),
                 .version = ask_text(id, OPENCL_DEVICE_VERSION),
                 .driver = ask_text(id, OPENCL_DRIVER_VERSION),
                 .memory_bytes = ask_wide(id, OPENCL_DEVICE_GLOBAL_MEM_SIZE),
                 .largest_buffer_bytes = ask_wide(id, OPENCL_DEVICE_MAX_MEM_ALLOC_SIZE),
                 .compute_units = units},
        .platform_version = ask_platform(platform, OPENCL_PLATFORM_VERSION),
        .limits = {.group_size = largest_group(id),
                   .local_bytes = (size_t)ask_wide(id, OPENCL_DEVICE_LOCAL_MEM_SIZE),
                   .units = units,
                   .vector_floats = ask_narrow(id, OPENCL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT),
                   .is_cpu = KINDS[kind].type == OPENCL_DEVICE_TYPE_CPU,
                   .keeps_denormals = floats & OPENCL_FP_DENORM,
                   .divides_exactly = floats & OPENCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT},
        .api = &found.api,
        .platform = platform,
        .id = id,
        /* A card with memory of its own goes before a GPU inside the processor. */
        .merit = 2 * kind + !ask_narrow(id, OPENCL_DEVICE_HOST_UNIFIED_MEMORY)};
    candidate.info.obstacle = obstacle_of(&candidate);
    return candidate;
}

static void add_devices_of(struct opencl_platform *platform) {
    struct opencl_device_id *ids[MAX_DEVICES_OF_PLATFORM];
    uint32_t count = 0;
    if (found.api.GetDeviceIDs(platform, OPENCL_DEVICE_TYPE_ALL, COUNT_OF(ids), ids, &count) != OPENCL_SUCCESS)
        return; /* a driver without its hardware hides no other */
    for (size_t i = 0; i < min_size(count, COUNT_OF(ids)); i++)
        found.out_of_memory |= !LIST_PUSH(&found.arena, &found.candidates, describe(platform, ids[i]));
}

/* Among those whose name, platform or kind fits `part`: a usable one before any other, and then by merit. */
static struct opencl_candidate *best_match(const char *part) {
    struct opencl_candidate *best = NULL;
    for (size_t i = 0; i < found.candidates.count; i++) {
        struct opencl_candidate *candidate = &found.candidates.items[i];
        const assay_device_info *info = &candidate->info;
        if (!strcasestr(info->name, part) && !strcasestr(info->platform, part) && strcasecmp(info->kind, part) != 0)
            continue;
        if (!best || (!info->obstacle && (best->info.obstacle || candidate->merit > best->merit)))
            best = candidate;
    }
    return best;
}

static assay_status search(assay_error *error) {
    TRY(opencl_load(&found.api, error));
    struct opencl_platform *platforms[MAX_PLATFORMS];
    uint32_t count = 0;
    if (found.api.GetPlatformIDs(COUNT_OF(platforms), platforms, &count) != OPENCL_SUCCESS || count == 0)
        return FAIL(
            error, ASSAY_UNSUPPORTED,
            "the OpenCL library finds no driver; install the OpenCL driver of your GPU, or PoCL to use the CPU");
    for (size_t i = 0; i < min_size(count, COUNT_OF(platforms)); i++)
        add_devices_of(platforms[i]);
    if (found.out_of_memory)
        return fail_no_memory(error);
    struct opencl_candidate *best = best_match("");
    if (!best)
        return FAIL(error, ASSAY_UNSUPPORTED, "the OpenCL driver \"%s\"%s finds no device",
                    ask_platform(platforms[0], OPENCL_PLATFORM_NAME), count > 1 ? ", like the others," : "");
    best->info.is_default = !best->info.obstacle;
    return ASSAY_OK;
}

/* Only a search that has run out of memory is made again. */
static void search_and_remember(void) {
    found.failure.status = search(&found.failure);
    found.is_settled = found.failure.status != ASSAY_NO_RESOURCES;
    if (found.is_settled)
        return;
    arena_release(&found.arena);
    found.arena = (struct arena){.allocator = &system_allocator};
    found.candidates = (struct opencl_candidates){0};
    found.out_of_memory = false;
}

assay_status opencl_survey(const struct opencl_candidates **candidates, assay_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!found.is_settled)
        search_and_remember();
    assay_status status = found.failure.status;
    if (status != ASSAY_OK)
        error_set(error, status, "%s", found.failure.message);
    pthread_mutex_unlock(&lock);
    *candidates = &found.candidates;
    return status;
}

/* Digits that number no device may still be a part of a name, as "4090" is; but a single one is a slip. */
static struct opencl_candidate *find(const char *choice) {
    size_t digits = strspn(choice, "0123456789");
    if (digits == 0 || choice[digits])
        return best_match(choice);
    unsigned long long number = strtoull(choice, NULL, 10);
    if (number < found.candidates.count)
        return &found.candidates.items[number];
    return digits > 1 ? best_match(choice) : NULL;
}

assay_status opencl_choose(const char *choice, struct opencl_candidate **chosen, assay_error *error) {
    const struct opencl_candidates *candidates;
    TRY(opencl_survey(&candidates, error));
    bool is_given = choice && *choice;
    if (!is_given)
        choice = getenv("ASSAY_DEVICE");
    *chosen = find(choice ? choice : "");
    if (*chosen && (*chosen)->info.obstacle)
        return FAIL(error, ASSAY_UNSUPPORTED, "cannot use the device \"%s\": %s", (*chosen)->info.name,
                    (*chosen)->info.obstacle);
    if (*chosen)
        return ASSAY_OK;
    error_set(error, ASSAY_BAD_ARGUMENT, "there is no device \"%s\"%s; this machine has", choice,
              is_given ? "" : ", which ASSAY_DEVICE names");
    for (size_t i = 0; i < candidates->count; i++)
        error_append(error, "%s %zu (%s)", i ? "," : "", i, candidates->items[i].info.name);
    return ASSAY_BAD_ARGUMENT;
}
