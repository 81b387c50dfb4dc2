/* Saving a trainer, and resuming from what was saved. */
#include "api/trainer.h"
#include "base/map.h"
#include "formats/checkpoint.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static enum saved_kind kind_of(const struct weight *weight) {
    return weight->is_frozen ? SAVED_FROZEN : weight_is_statistic(weight) ? SAVED_STATISTIC : SAVED_TRAINED;
}

static size_t row_count(const assay_trainer *trainer, const struct weight *weight) {
    return weight_is_trained(weight) ? optimizer_rows(trainer->options.optimizer) : 1;
}

static float *row_of(const assay_trainer *trainer, const struct weight *weight, size_t row) {
    return weight->data + row * trainer->weights.trained_floats;
}

/* All but the weights. */
static struct checkpoint describe_run(const assay_trainer *trainer) {
    const assay_train_options *options = &trainer->options;
    return (struct checkpoint){.optimizer = options->optimizer,
                               .batch = (uint64_t)options->batch_size * options->process_count,
                               .seed = options->seed,
                               .shuffles = options->shuffle,
                               .steps = trainer->info.steps,
                               .position = trainer->position,
                               .first_rate = options->learning_rate,
                               .rate = trainer->info.learning_rate};
}

/* ---- Saving ---- */

/* An infinity that the model came with, as in a mask, is no sign of a run that has gone wrong. */
static bool is_sound(const struct weight *weight, const float *row) {
    for (size_t i = 0; i < weight->count; i++)
        if (!isfinite(row[i]) && !(row == weight->data && row[i] == load_float(weight->constant->data, i)))
            return false;
    return true;
}

static assay_status save(assay_trainer *trainer, const char *path, struct arena *arena, assay_error *error) {
    struct checkpoint checkpoint = describe_run(trainer);
    TRY(assay_trainer_fetch_weights(trainer, error));
    for (size_t i = 0; i < trainer->weights.list.count; i++) {
        const struct weight *weight = &trainer->weights.list.items[i];
        struct saved_weight saved = {weight->constant->name, kind_of(weight), weight->constant->type.shape, {NULL}};
        for (size_t row = 0; row < row_count(trainer, weight); row++) {
            saved.rows[row] = row_of(trainer, weight, row);
            if (!is_sound(weight, saved.rows[row]))
                return FAIL(error, ASSAY_BAD_INPUT,
                            "nothing was saved, as %sweight \"%s\" is not finite after step %" PRIu64
                            "\nhint: lower the learning rate",
                            row ? "the optimiser's state for " : "", saved.name, checkpoint.steps);
        }
        if (!LIST_PUSH(arena, &checkpoint.weights, saved))
            return fail_no_memory(error);
    }
    return checkpoint_write(&checkpoint, path, arena, error);
}

assay_status assay_trainer_save(assay_trainer *trainer, const char *path, assay_error *error) {
    if (!trainer || !path)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_trainer_save needs a trainer and a path");
    struct arena arena = {.allocator = &trainer->model->allocator};
    assay_status status = save(trainer, path, &arena, error);
    arena_release(&arena);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    return status;
}

/* ---- Resuming ---- */

static assay_status check_run(const struct checkpoint *saved, struct checkpoint own, assay_error *error) {
    static const char *const OPTIMIZERS[] = {[ASSAY_SGD] = "SGD", [ASSAY_ADAMW] = "AdamW"};
    if (saved->optimizer != own.optimizer)
        return FAIL(error, ASSAY_BAD_INPUT, "the checkpoint was trained with %s, not %s", OPTIMIZERS[saved->optimizer],
                    OPTIMIZERS[own.optimizer]);
    if (saved->batch != own.batch)
        return FAIL(error, ASSAY_BAD_INPUT,
                    "the checkpoint was trained with a batch of %" PRIu64 " over all processes, not %" PRIu64,
                    saved->batch, own.batch);
    if (saved->seed != own.seed)
        return FAIL(error, ASSAY_BAD_INPUT, "the checkpoint was trained with seed %" PRIu64 ", not %" PRIu64,
                    saved->seed, own.seed);
    if (saved->shuffles != own.shuffles)
        return FAIL(error, ASSAY_BAD_INPUT, "the checkpoint was trained %s shuffling, unlike this run",
                    saved->shuffles ? "with" : "without");
    return ASSAY_OK;
}

static assay_status check_weight(const struct saved_weight *saved, const struct weight *weight, assay_error *error) {
    static const char *const KINDS[] = {
        [SAVED_FROZEN] = "frozen", [SAVED_TRAINED] = "trained", [SAVED_STATISTIC] = "a running statistic"};
    const struct value *constant = weight->constant;
    if (!saved)
        return FAIL(error, ASSAY_BAD_INPUT, "the checkpoint is of another model: it has no weight \"%s\"",
                    constant->name);
    if (!shape_equal(&saved->shape, &constant->type.shape))
        return FAIL(error, ASSAY_BAD_INPUT, "the checkpoint is of another model: its weight \"%s\" is %s, not %s",
                    constant->name, shape_text(&saved->shape).text, shape_text(&constant->type.shape).text);
    if (saved->kind != kind_of(weight))
        return FAIL(error, ASSAY_BAD_INPUT, "weight \"%s\" is %s in the checkpoint, but %s in this run", constant->name,
                    KINDS[saved->kind], KINDS[kind_of(weight)]);
    return ASSAY_OK;
}

/* Finds what was saved for each of the trainer's weights. */
static assay_status match_weights(const struct weights *weights, const struct checkpoint *checkpoint,
                                  struct arena *arena, const struct saved_weight **matches, assay_error *error) {
    struct map by_name = {0};
    for (size_t i = 0; i < checkpoint->weights.count; i++) {
        struct saved_weight *saved = &checkpoint->weights.items[i];
        if (!map_put(&by_name, arena, saved->name, strlen(saved->name), saved))
            return fail_no_memory(error);
    }
    for (size_t i = 0; i < weights->list.count; i++) {
        const char *name = weights->list.items[i].constant->name;
        matches[i] = map_get(&by_name, name, strlen(name));
        TRY(check_weight(matches[i], &weights->list.items[i], error));
    }
    if (checkpoint->weights.count != weights->list.count)
        return FAIL(error, ASSAY_BAD_INPUT, "the checkpoint is of another model: it has %zu weights, not %zu",
                    checkpoint->weights.count, weights->list.count);
    return ASSAY_OK;
}

/* A frozen weight lies in the model until it changes. With memory of its own, assigning it cannot fail. */
static assay_status make_room(assay_trainer *trainer, struct weight *weight, const void *next, assay_error *error) {
    size_t bytes = weight->count * sizeof(float);
    if (weight->data != weight->constant->data || memcmp(weight->data, next, bytes) == 0)
        return ASSAY_OK;
    float *own = arena_data(&trainer->arena, bytes);
    if (!own)
        return fail_no_memory(error);
    weight->data = memcpy(own, weight->data, bytes);
    trainer_locate_weights(trainer);
    return ASSAY_OK;
}

static assay_status resume(assay_trainer *trainer, struct bytes file, struct arena *arena, assay_error *error) {
    struct checkpoint checkpoint;
    struct weight *weights = trainer->weights.list.items;
    size_t count = trainer->weights.list.count;
    const struct saved_weight **matches = ARENA_ARRAY(arena, const struct saved_weight *, count);
    if (!matches)
        return fail_no_memory(error);
    TRY(checkpoint_parse(file, arena, &checkpoint, error));
    TRY(check_run(&checkpoint, describe_run(trainer), error));
    TRY(match_weights(&trainer->weights, &checkpoint, arena, matches, error));
    for (size_t i = 0; i < count; i++)
        TRY(make_room(trainer, &weights[i], matches[i]->rows[0], error));
    TRY(mirror_host_writes(trainer->state, error));
    TRY(mirror_host_writes(trainer->statistics, error));

    for (size_t i = 0; i < count; i++) {
        TRY(trainer_assign(trainer, &weights[i], matches[i]->rows[0], error));
        for (size_t row = 1; row < row_count(trainer, &weights[i]); row++)
            memcpy(row_of(trainer, &weights[i], row), matches[i]->rows[row], weights[i].count * sizeof(float));
    }
    trainer->info.steps = checkpoint.steps;
    trainer->position = checkpoint.position;
    /* A schedule goes on where it was, unless the user has asked for another rate. */
    if (checkpoint.first_rate == trainer->options.learning_rate)
        trainer->info.learning_rate = checkpoint.rate;
    return ASSAY_OK;
}

assay_status assay_trainer_resume(assay_trainer *trainer, const char *path, assay_error *error) {
    if (!trainer || !path)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_trainer_resume needs a trainer and a path");
    struct arena arena = {.allocator = &trainer->model->allocator};
    struct bytes file;
    assay_status status = file_map(path, &file, error);
    if (status == ASSAY_OK)
        status = resume(trainer, file, &arena, error);
    file_unmap(&file);
    arena_release(&arena);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    return status;
}
