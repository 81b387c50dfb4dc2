/* Making a trainer, and reaching its weights. */
#include "api/trainer.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_BATCH = 32, LARGEST_BATCH = 1 << 24 };

static assay_status settle_number(double *number, const char *name, double fallback, double limit, assay_error *error) {
    if (!(*number >= 0 && *number < limit))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the %s must be %s, not %g", name,
                    limit == 1 ? "at least 0 and below 1" : "finite and not negative", *number);
    *number = *number == 0 ? fallback : *number;
    return ASSAY_OK;
}

static assay_status settle_optimizer(assay_train_options *options, assay_error *error) {
    bool is_sgd = options->optimizer == ASSAY_SGD;
    if (!is_sgd && options->optimizer != ASSAY_ADAMW)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no optimiser %d", (int)options->optimizer);
    if (is_sgd && (options->weight_decay != 0 || options->beta1 != 0 || options->beta2 != 0 || options->epsilon != 0))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "weight decay, the betas and epsilon are AdamW's; SGD has l1 and l2");
    if (!is_sgd && (options->momentum != 0 || options->l1 != 0 || options->l2 != 0))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "momentum, l1 and l2 are SGD's; AdamW has beta1 and weight decay");
    TRY(settle_number(&options->learning_rate, "learning rate", is_sgd ? 0.01 : 0.001, INFINITY, error));
    TRY(settle_number(&options->momentum, "momentum", 0, 1, error));
    TRY(settle_number(&options->l1, "L1 decay", 0, INFINITY, error));
    TRY(settle_number(&options->l2, "L2 decay", 0, INFINITY, error));
    TRY(settle_number(&options->weight_decay, "weight decay", 0, INFINITY, error));
    TRY(settle_number(&options->beta1, "first beta", 0.9, 1, error));
    TRY(settle_number(&options->beta2, "second beta", 0.999, 1, error));
    return settle_number(&options->epsilon, "epsilon", 1e-8, INFINITY, error);
}

static assay_status settle_options(assay_train_options *options, assay_error *error) {
    options->batch_size = options->batch_size ? options->batch_size : DEFAULT_BATCH;
    options->process_count = options->process_count ? options->process_count : 1;
    if (options->batch_size > LARGEST_BATCH || options->process_count > LARGEST_BATCH)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a batch may have at most %d samples", LARGEST_BATCH);
    if (options->process_index >= options->process_count || (options->process_count > 1 && !options->average))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "each of several processes needs its index and a function to average");
    if (options->loss != ASSAY_CROSS_ENTROPY && options->loss != ASSAY_SQUARED_ERROR)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no loss %d", (int)options->loss);
    for (size_t i = 0; i < options->frozen_count; i++)
        if (!options->frozen || !options->frozen[i])
            return FAIL(error, ASSAY_BAD_ARGUMENT, "frozen name %zu is missing", i);
    return settle_optimizer(options, error);
}

static struct mirror *mirror_of(const assay_trainer *trainer, const struct weight *weight) {
    return weight_is_statistic(weight) ? trainer->statistics : trainer->state;
}

void trainer_locate_weights(assay_trainer *trainer) {
    for (size_t i = 0; i < trainer->weights.list.count; i++) {
        struct weight *weight = &trainer->weights.list.items[i];
        const struct mirror *mirror = weight->is_frozen ? NULL : mirror_of(trainer, weight);
        if (mirror)
            weight->data = (float *)mirror->host + weight->offset;
        trainer->described[i].tensor.data = mirror && mirror->host_is_stale ? NULL : weight->data;
    }
}

assay_status assay_trainer_fetch_weights(assay_trainer *trainer, assay_error *error) {
    if (!trainer)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the trainer is NULL");
    if (!trainer->backend->device)
        return ASSAY_OK;
    TRY(mirror_host_reads(trainer->state, error));
    TRY(mirror_host_reads(trainer->statistics, error));
    trainer_locate_weights(trainer);
    return ASSAY_OK;
}

/* Zeros, with `more` after them that are the host's alone. */
static assay_status new_floats(assay_trainer *trainer, size_t count, size_t more, struct mirror **mirror,
                               assay_error *error) {
    float *floats = arena_data(&trainer->arena, (count + more) * sizeof *floats);
    if (!floats)
        return fail_no_memory(error);
    memset(floats, 0, (count + more) * sizeof *floats);
    TRY(mirror_create(trainer->backend->device, floats, count * sizeof *floats, &trainer->arena, &trainer->mirrors,
                      error));
    *mirror = trainer->mirrors;
    return ASSAY_OK;
}

static assay_status take_weights(assay_trainer *trainer, assay_error *error) {
    const assay_train_options *options = &trainer->options;
    struct weights *weights = &trainer->weights;
    struct arena *arena = &trainer->arena;
    TRY(weights_find(trainer->model->imported.graph, options->frozen, options->frozen_count, arena, weights, error));
    size_t count = weights->list.count, state_floats = optimizer_rows(options->optimizer) * weights->trained_floats;
    TRY(new_floats(trainer, state_floats, 0, &trainer->state, error));
    TRY(new_floats(trainer, state_floats, 0, &trainer->next_state, error));
    TRY(new_floats(trainer, weights->statistic_floats, 0, &trainer->statistics, error));
    TRY(new_floats(trainer, weights->trained_floats + weights->statistic_floats, RESULT_SCORE_COUNT, &trainer->results,
                   error));
    trainer->described = ARENA_ARRAY(arena, assay_weight, count);
    const assay_weight **pointers = ARENA_ARRAY(arena, const assay_weight *, count);
    if (!trainer->described || !pointers)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct weight *weight = &weights->list.items[i];
        const struct value *constant = weight->constant;
        bool needs_copy = weight->is_frozen && value_is_misaligned(constant);
        weight->data =
            needs_copy ? arena_copy(arena, constant->data, type_bytes(&constant->type)) : (void *)constant->data;
        if (!weight->data)
            return fail_no_memory(error);
        trainer->described[i] =
            (assay_weight){constant->name, {ASSAY_FLOAT32, constant->type.shape, NULL}, weight_is_trained(weight)};
        pointers[i] = &trainer->described[i];
    }
    trainer->info.weights = pointers;
    trainer->info.weight_count = count;
    trainer_locate_weights(trainer);
    for (size_t i = 0; i < count; i++)
        TRY(trainer_assign(trainer, &weights->list.items[i], weights->list.items[i].constant->data, error));
    if (options->redraw)
        weights_redraw(weights, options->seed);
    return ASSAY_OK;
}

static assay_status start_trainer(assay_trainer *trainer, assay_error *error) {
    assay_train_options *options = &trainer->options;
    const assay_model *model = trainer->model;
    TRY(settle_options(options, error));
    TRY(model_check_graph(model, "trained", error));
    if (model->info.stateful || model->info.input_count == 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "a model that has state, or no input, cannot be trained");
    if (!trainer->backend)
        TRY(session_select_backend(options->backend, NULL, options->device, &trainer->backend, error));
    TRY(session_create_pool(model, options->threads, options->timeout, &trainer->pool, error));
    trainer->order = (struct sample_order){&model->allocator, options->shuffle, options->seed, {0}, 0, 0};
    trainer->info = (assay_trainer_info){.backend = trainer->backend->name,
                                         .isa = trainer->backend->isa,
                                         .threads = pool_size(trainer->pool),
                                         .batch_size = options->batch_size,
                                         .learning_rate = options->learning_rate};
    trainer->info.device = trainer->backend->device ? trainer->backend->device->name : NULL;
    return take_weights(trainer, error);
}

assay_status trainer_create(const assay_model *model, const struct backend *backend, const assay_train_options *given,
                            assay_trainer **created, assay_error *error) {
    assay_train_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    struct arena arena = {.allocator = &model->allocator};
    assay_trainer *trainer = ARENA_NEW(&arena, assay_trainer);
    if (!trainer)
        return fail_no_memory(error);
    *trainer = (assay_trainer){.arena = arena, .model = model_retain(model), .options = options, .backend = backend};
    assay_status status = start_trainer(trainer, error);
    if (status != ASSAY_OK)
        assay_trainer_close(trainer);
    else
        *created = trainer;
    return status;
}

assay_status assay_trainer_create(const assay_model *model, const assay_train_options *options, assay_trainer **trainer,
                                  assay_error *error) {
    if (trainer)
        *trainer = NULL;
    if (!model || !trainer)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_trainer_create needs a model and a place for the trainer");
    return model_explain(model, "creating a trainer", trainer_create(model, NULL, options, trainer, error), error);
}

void compiled_release(struct compiled *compiled) {
    assay_session_close(compiled->session);
    assay_model_close(compiled->model);
    *compiled = (struct compiled){0};
}

void assay_trainer_close(assay_trainer *trainer) {
    if (!trainer)
        return;
    assay_model *model = (assay_model *)trainer->model;
    compiled_release(&trainer->training.compiled);
    compiled_release(&trainer->evaluation.compiled);
    compiled_release(&trainer->descent);
    mirrors_release(trainer->mirrors);
    pool_destroy(trainer->pool);
    buffer_release(&trainer->order.order, &model->allocator);
    arena_release(&trainer->arena);
    assay_model_close(model);
}

const assay_trainer_info *assay_trainer_describe(const assay_trainer *trainer) {
    return trainer ? &trainer->info : NULL;
}

assay_status assay_trainer_set_learning_rate(assay_trainer *trainer, double rate, assay_error *error) {
    if (!trainer)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the trainer is NULL");
    TRY(settle_number(&rate, "learning rate", 0, INFINITY, error));
    trainer->info.learning_rate = rate;
    return ASSAY_OK;
}

assay_status trainer_assign(assay_trainer *trainer, struct weight *weight, const void *data, assay_error *error) {
    size_t bytes = weight->count * sizeof(float);
    if (weight->is_frozen && (data == weight->data || memcmp(weight->data, data, bytes) == 0))
        return ASSAY_OK;
    if (weight->data == weight->constant->data) {
        float *own = arena_data(&trainer->arena, bytes);
        if (!own)
            return fail_no_memory(error);
        trainer->described[weight - trainer->weights.list.items].tensor.data = weight->data = own;
    }
    if (!weight->is_frozen)
        TRY(mirror_host_writes(mirror_of(trainer, weight), error));
    memmove(weight->data, data, bytes);
    if (weight->is_frozen) { /* and so a constant of these graphs */
        compiled_release(&trainer->training.compiled);
        compiled_release(&trainer->evaluation.compiled);
    }
    return ASSAY_OK;
}

assay_status assay_trainer_set_weight(assay_trainer *trainer, const char *name, const assay_tensor *tensor,
                                      assay_error *error) {
    if (!trainer || !name || !tensor || !tensor->data)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_trainer_set_weight needs a trainer, a name and a tensor");
    struct weight *weight = weights_look_up(&trainer->weights, name);
    if (!weight)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the model has no weight named \"%s\"", name);
    const assay_shape *shape = &weight->constant->type.shape;
    TRY(shape_check(&tensor->shape, ASSAY_BAD_ARGUMENT, error));
    if (tensor->dtype != ASSAY_FLOAT32 || !shape_equal(&tensor->shape, shape))
        return FAIL(error, ASSAY_BAD_INPUT, "weight \"%s\" is float32 %s, not %s %s", name, shape_text(shape).text,
                    assay_dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
    return trainer_assign(trainer, weight, tensor->data, error);
}

assay_status assay_trainer_freeze(assay_trainer *trainer, const assay_model *into, assay_model **frozen,
                                  assay_error *error) {
    if (frozen)
        *frozen = NULL;
    if (!trainer || !frozen)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_trainer_freeze needs a trainer and a place for the model");
    TRY(assay_trainer_fetch_weights(trainer, error));
    return model_with_weights(into ? into : trainer->model, trainer->info.weights, trainer->info.weight_count, frozen,
                              error);
}
