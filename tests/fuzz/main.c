/* libFuzzer's entry points. It ignores flags that start with two dashes, which are therefore ours:
 *   fuzzer                                  lists the targets
 *   fuzzer --target=NAME --seeds=FOLDER     writes the seeds that Assay's own writers make
 *   fuzzer --target=NAME CORPUS...          fuzzes, or replays the files that are named */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(const int *count, char **const *arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);
size_t LLVMFuzzerMutate(uint8_t *data, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t length, const uint8_t *donor, size_t donor_length,
                                 uint8_t *result, size_t capacity, unsigned seed);

static const struct target *const TARGETS[] = {
    &onnx_target,    &tflite_target,     &caffe2_target, &caffe2_text_target,  &nnpackage_target,
    &npy_target,     &npz_target,        &idx_target,    &tensor_proto_target, &ppm_target,
    &picture_target, &checkpoint_target, &cache_target,  &onnx_tools_target,   &tflite_tools_target};

static const struct target *target;

static const char *flag_value(char *const *arguments, const char *flag) {
    for (; *arguments; arguments++)
        if (strncmp(*arguments, flag, strlen(flag)) == 0)
            return *arguments + strlen(flag);
    return NULL;
}

int LLVMFuzzerInitialize(const int *count, char **const *arguments) {
    const char *name = flag_value(*arguments, "--target="), *seeds = flag_value(*arguments, "--seeds=");
    for (size_t i = 0; name && i < COUNT_OF(TARGETS); i++)
        if (strcmp(TARGETS[i]->name, name) == 0)
            target = TARGETS[i];
    if (!target) {
        for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
            puts(TARGETS[i]->name);
        exit(*count > 1 ? 2 : 0);
    }
    if (seeds) {
        if (target->write_seeds)
            target->write_seeds(seeds);
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    target->consume((struct bytes){data, length});
    return 0;
}

/* `result` starts as the file. One mutation in four is blind, since the framing has a parser too. */
static size_t mutate(uint8_t *result, size_t length, size_t capacity, struct bytes donor, unsigned seed) {
    struct mutation mutation = {{result, length}, donor, {seed}, {.allocator = &system_allocator}};
    struct bytes mutant = {0};
    if (target->mutate && !random_one_in(&mutation.random, 4))
        mutant = target->mutate(&mutation);
    if (mutant.data && mutant.length <= capacity)
        memmove(result, mutant.data, length = mutant.length);
    else
        length = LLVMFuzzerMutate(result, length, capacity);
    if (target->repair && !random_one_in(&mutation.random, 8))
        target->repair(result, length);
    arena_release(&mutation.arena);
    return length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed) {
    return mutate(data, length, capacity, (struct bytes){0}, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t length, const uint8_t *donor, size_t donor_length,
                                 uint8_t *result, size_t capacity, unsigned seed) {
    if (length > capacity)
        return 0;
    memcpy(result, data, length);
    return mutate(result, length, capacity, (struct bytes){donor, donor_length}, seed);
}
