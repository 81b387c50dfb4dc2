/* The targets for files that Assay leaves for itself: checkpoints, and the entries of its caches. */
#include "fuzz.h"

#include "base/disk_cache.h"
#include "formats/byte_order.h"

#include <assay/network.h>
#include <assay/train.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { SAMPLES = 3, FEATURES = 2 };

/* A trained weight and a frozen one. */
static assay_trainer *open_trainer(assay_optimizer optimizer) {
    static const char *const FROZEN[] = {"dense.bias"};
    assay_error error;
    assay_network *network;
    assay_model *model;
    assay_trainer *trainer;
    require(assay_network_create(NULL, &network, &error), &error);
    assay_value *x = assay_network_input(network, "x", ASSAY_FLOAT32, &(assay_shape){2, {ASSAY_OPEN, FEATURES}});
    assay_value *y = assay_network_dense_layer(network, "dense", x, 2, NULL);
    require(assay_network_finish(network, &y, 1, &model, &error), &error);
    assay_train_options options = {sizeof options,  .threads = 1,     .batch_size = 2,  .optimizer = optimizer,
                                   .shuffle = true, .frozen = FROZEN, .frozen_count = 1};
    require(assay_trainer_create(model, &options, &trainer, &error), &error);
    assay_model_close(model);
    assay_network_close(network);
    return trainer;
}

static void train_and_save(assay_trainer *trainer, const char *path) {
    float features[SAMPLES][FEATURES] = {{1, 2}, {-1, 0}, {3, -2}};
    int32_t classes[SAMPLES] = {0, 1, 0};
    assay_tensor inputs = {ASSAY_FLOAT32, {2, {SAMPLES, FEATURES}}, features},
                 labels = {ASSAY_INT32, {1, {SAMPLES}}, classes};
    assay_dataset data = {sizeof data, .inputs = &inputs, .input_count = 1, .labels = &labels};
    assay_error error = {0};
    if (succeeded(assay_trainer_run(trainer, &data, 2, NULL, &error), &error))
        succeeded(assay_trainer_save(trainer, path, &error), &error);
}

static void consume_checkpoint(struct bytes file) {
    struct random choices = choices_for(file);
    assay_trainer *trainer = open_trainer(ONE_OF(&choices, ASSAY_SGD, ASSAY_ADAMW));
    assay_error error = {0};
    if (succeeded(assay_trainer_resume(trainer, scratch_file("checkpoint", file).text, &error), &error))
        train_and_save(trainer, scratch_path("later").text);
    assay_trainer_close(trainer);
}

static struct bytes mutate_checkpoint(struct mutation *mutation) {
    return with_tricky_element(mutation, mutation->file);
}

static void repair_checkpoint(uint8_t *file, size_t length) {
    enum { LENGTH_AT = 16, WORD = 8, CHECKSUM = 4 };
    if (length < LENGTH_AT + WORD + CHECKSUM)
        return;
    store_little_endian(file + LENGTH_AT, length, WORD);
    store_little_endian(file + length - CHECKSUM, crc32_z(0, file, length - CHECKSUM), CHECKSUM);
}

static void write_checkpoints(const char *folder) {
    for (int optimizer = ASSAY_SGD; optimizer <= ASSAY_ADAMW; optimizer++) {
        assay_trainer *trainer = open_trainer(optimizer);
        train_and_save(trainer, path_of("%s/optimizer-%d", folder, optimizer).text);
        assay_trainer_close(trainer);
    }
}

static const struct bytes KEY = {(const uint8_t *)"key", 3}, CONTENT = {(const uint8_t *)"compiled code", 13};

static void write_entry(const char *folder) {
    disk_cache_write(folder, KEY, CONTENT);
}

static struct path entry_name(void) {
    write_entry(scratch_path("").text);
    glob_t found;
    if (glob(scratch_path("*.entry").text, 0, NULL, &found) != 0)
        finding("the cache has made no entry");
    struct path name = path_of("%s", strrchr(found.gl_pathv[0], '/') + 1);
    globfree(&found);
    return name;
}

static void consume_entry(struct bytes file) {
    static struct path name;
    if (!*name.text)
        name = entry_name();
    scratch_file(name.text, file);
    struct arena arena = {.allocator = &system_allocator};
    struct bytes content;
    if (disk_cache_read(scratch_path("").text, KEY, &arena, &content) &&
        memcmp(content.data, file.data + file.length - content.length, content.length) != 0)
        finding("the cache gives other bytes than its file holds");
    arena_release(&arena);
}

const struct target checkpoint_target = {"checkpoint", consume_checkpoint, mutate_checkpoint, repair_checkpoint,
                                         write_checkpoints};
const struct target cache_target = {"cache", consume_entry, .write_seeds = write_entry};
