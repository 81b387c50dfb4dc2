#include "api/model.h"
#include "probe/defined.h"
#include "probe/generator.h"

#include <assay/probe.h>
#include <assay/session.h>
#include <string.h>
#include <strings.h>

enum { MAX_DRAWS = 64 };

struct owned_case {
    assay_probe_case public;
    struct generated generated;
};

/* Fresh memory holds NaNs, which exposes an element that a kernel leaves unwritten, and in the same way each time. */
static void *allocate_poisoned(void *user, size_t bytes, size_t alignment) {
    void *memory = system_allocator.allocate(user, bytes, alignment);
    return memory ? memset(memory, 0xff, bytes) : NULL;
}

const char *assay_probe_operator(size_t index) {
    return index < HINT_COUNT ? hint_name(&HINTS[index]) : NULL;
}

static assay_status fill_case(assay_model *model, const struct script *script, struct random *random,
                              struct owned_case **filled, assay_error *error) {
    struct owned_case *owned = ARENA_NEW(&model->arena, struct owned_case);
    if (!owned)
        return fail_no_memory(error);
    const struct generated *generated = &owned->generated;
    TRY(script_generate(script, random, &model->imported, &owned->generated, error));
    TRY(model_finish(model, error));
    owned->public = (assay_probe_case){model, generated->inputs.items, generated->threads,
                                       generated->has_recipes ? "tflite" : "onnx", generated->rounding};
    *filled = owned;
    return ASSAY_OK;
}

static bool run_is_defined(const assay_probe_case *subject, const char **names, assay_tensor *tensors,
                           assay_session **session) {
    const struct graph *graph = subject->model->imported.graph;
    assay_session_options options = {.size = sizeof options, .backend = "reference", .threads = 1, .outputs = names};
    for (size_t i = 0; i < graph->values.count; i++)
        if (graph->values.items[i]->producer)
            names[options.output_count++] = graph->values.items[i]->name;
    bool is_defined = assay_session_create(subject->model, &options, session, NULL) == ASSAY_OK;
    for (size_t i = 0; is_defined && i < graph->inputs.count; i++) {
        tensors[graph->inputs.items[i]->id] = *subject->inputs[i];
        is_defined = assay_session_set_input(*session, i, subject->inputs[i], NULL) == ASSAY_OK;
    }
    is_defined = is_defined && assay_session_run(*session, NULL) == ASSAY_OK;
    for (size_t i = 0, output = 0; is_defined && i < graph->values.count; i++) {
        const struct value *value = graph->values.items[i];
        if (value->producer)
            tensors[i] = *assay_session_output(*session, output++);
        else if (value->data)
            tensors[i] = (assay_tensor){value->type.dtype, value->type.shape, (void *)value->data};
    }
    for (size_t i = 0; is_defined && i < graph->nodes.count; i++)
        is_defined = result_is_defined(graph->nodes.items[i], tensors);
    return is_defined;
}

/* That depends on the data at every node, so the case is run to find out. */
static assay_status check_defined(const assay_probe_case *subject, assay_error *error) {
    struct arena arena = {.allocator = &system_allocator};
    size_t count = subject->model->imported.graph->values.count;
    const char **names = ARENA_ARRAY(&arena, const char *, count);
    assay_tensor *tensors = ARENA_ARRAY(&arena, assay_tensor, count);
    assay_session *session = NULL;
    assay_status status = names && tensors ? ASSAY_OK : fail_no_memory(error);
    if (status == ASSAY_OK && !run_is_defined(subject, names, tensors, &session))
        status = FAIL(error, ASSAY_BAD_INPUT, "the cases that were drawn have results that are left undefined");
    assay_session_close(session);
    arena_release(&arena);
    return status;
}

static assay_status make_case(const struct script *script, struct random *random, struct owned_case **made,
                              assay_error *error) {
    assay_allocator allocator = system_allocator;
    allocator.allocate = allocate_poisoned;
    assay_model *model;
    TRY(model_create(&allocator, &model, error));
    assay_status status = fill_case(model, script, random, made, error);
    if (status == ASSAY_OK && script->is_ordinary)
        status = check_defined(&(*made)->public, error);
    if (status != ASSAY_OK)
        assay_model_close(model);
    return status;
}

static assay_status allow_operator(const char *name, struct script *script, assay_error *error) {
    for (size_t i = 0; name && i < HINT_COUNT; i++)
        if (strcasecmp(name, hint_name(&HINTS[i])) == 0) {
            script->allows[i] = true;
            return ASSAY_OK;
        }
    error_set(error, ASSAY_BAD_ARGUMENT, "\"%.60s\" is none of the operators that are probed:", name ? name : "");
    for (size_t i = 0; i < HINT_COUNT; i++)
        error_append(error, "%s %s", i ? "," : "", hint_name(&HINTS[i]));
    return ASSAY_BAD_ARGUMENT;
}

assay_status assay_probe_generate(const assay_probe_options *given, uint64_t index, assay_probe_case **generated,
                                  assay_error *error) {
    if (!generated)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_probe_generate needs a place for the case");
    *generated = NULL;
    assay_probe_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    struct script script = {.is_ordinary = options.ordinary_values};
    for (size_t i = 0; i < HINT_COUNT; i++)
        script.allows[i] = options.operator_count == 0;
    for (size_t i = 0; i < options.operator_count; i++)
        TRY(allow_operator(options.operators ? options.operators[i] : NULL, &script, error));
    struct random random = {options.seed};
    random.state = random_bits(&random) ^ index;
    random.state = random_bits(&random);
    struct owned_case *owned;
    assay_status status = ASSAY_BAD_INPUT;
    for (int draw = 0; status == ASSAY_BAD_INPUT && draw < MAX_DRAWS; draw++)
        status = make_case(&script, &random, &owned, error);
    TRY(status);
    *generated = &owned->public;
    return ASSAY_OK;
}

struct search {
    struct shrinker shrinker;
    struct owned_case *best;
    assay_probe_fails_fn *fails;
    void *user;
};

static bool attempt(struct shrinker *shrinker, const struct script *script) {
    struct search *search = (struct search *)shrinker;
    struct owned_case *candidate;
    if (make_case(script, NULL, &candidate, NULL) != ASSAY_OK)
        return false;
    bool is_tried = is_simpler(&candidate->generated, shrinker->best);
    shrinker->trials_left -= is_tried;
    if (!is_tried || !search->fails(search->user, &candidate->public)) {
        assay_probe_case_free(&candidate->public);
        return false;
    }
    assay_probe_case_free(&search->best->public);
    search->best = candidate;
    shrinker->best = &candidate->generated;
    return true;
}

assay_status assay_probe_shrink(const assay_probe_case *failing, assay_probe_fails_fn *fails, void *user,
                                size_t max_trials, assay_probe_case **smallest, assay_error *error) {
    if (smallest)
        *smallest = NULL;
    if (!failing || !fails || !smallest)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_probe_shrink needs a case, a judge and a place for the result");
    struct search search = {.fails = fails, .user = user};
    TRY(make_case(&((const struct owned_case *)failing)->generated.script, NULL, &search.best, error));
    search.shrinker = (struct shrinker){&search.best->generated, attempt, max_trials};
    shrink(&search.shrinker);
    *smallest = &search.best->public;
    return ASSAY_OK;
}

void assay_probe_case_free(assay_probe_case *probe_case) {
    if (probe_case)
        assay_model_close((assay_model *)probe_case->model);
}
