/* Strings layers together into a model: mostly a chain, with branches, shared values and several outputs. */
#include "probe/generator.h"

#include "formats/built.h"

enum { ATTEMPTS = 24, OUTLINE_ATTEMPTS = 40 };

/* The ends of all that grows while a layer is added, so that a refused one can be taken back. */
struct mark {
    size_t values, nodes, inputs, outputs, sources, elements;
};

static struct mark mark_of(const struct generator *generator) {
    const struct graph *graph = generator->builder.graph;
    return (struct mark){graph->values.count,           graph->nodes.count,
                         graph->inputs.count,           graph->outputs.count,
                         generator->model->nodes.count, generator->generated->element_count};
}

static void take_back(struct generator *generator, struct mark mark) {
    struct graph *graph = generator->builder.graph;
    graph->values.count = mark.values;
    graph->nodes.count = mark.nodes;
    graph->inputs.count = generator->generated->inputs.count = mark.inputs;
    graph->outputs.count = mark.outputs;
    generator->model->nodes.count = mark.sources;
    generator->generated->element_count = mark.elements;
    if (generator->builder.status != ASSAY_NO_RESOURCES)
        generator->builder.status = ASSAY_OK;
}

static const struct hint *choose_hint(struct generator *generator) {
    const bool *allows = generator->generated->script.allows;
    size_t drawn = 0;
    int total = 0;
    for (size_t i = 0; i < HINT_COUNT; i++) {
        int weight = HINTS[i].weight ? HINTS[i].weight : 1;
        if (allows[i] && random_int(generator->choices->random, 1, total += weight) <= weight)
            drawn = i;
    }
    size_t chosen = (size_t)choose(generator->choices, 0, (int64_t)HINT_COUNT - 1, (int64_t)drawn);
    return allows[chosen] ? &HINTS[chosen] : NULL;
}

static assay_dtype draw_dtype(const struct generator *generator, const struct hint *hint, bool stands_alone) {
    struct random *random = generator->choices->random;
    if (hint->dtype)
        return hint->dtype;
    if (generator->arithmetic == WHOLE_RECIPES)
        return ONE_OF(random, ASSAY_INT8, ASSAY_INT8, ASSAY_INT8, ASSAY_INT8, ASSAY_UINT8, ASSAY_UINT8, ASSAY_INT16);
    if (generator->arithmetic == QDQ_GROUPS || !random_one_in(random, stands_alone ? 3 : 12))
        return ASSAY_FLOAT32;
    return ONE_OF(random, ASSAY_FLOAT16, ASSAY_BFLOAT16, ASSAY_FLOAT64, ASSAY_INT32, ASSAY_INT64, ASSAY_INT8,
                  ASSAY_UINT8, ASSAY_INT16, ASSAY_BOOL);
}

static assay_shape draw_shape(struct generator *generator, const struct hint *hint, bool stands_alone) {
    struct choices *recorded = generator->choices, unrecorded = {.random = recorded->random};
    struct random *random = recorded->random;
    int highest = hint->max_rank ? hint->max_rank : MAX_PROBED_RANK;
    int rank = random_int(random, hint->min_rank, highest);
    if (hint->min_rank <= 4 && highest >= 4 && !random_one_in(random, stands_alone ? 2 : 6))
        rank = 4;
    int32_t limit = stands_alone && random_one_in(random, 40) ? 41000 : ONE_OF(random, 40, 300, 300, 1300);
    generator->choices = &unrecorded;
    assay_shape shape = hint->shape ? hint->shape(generator, rank) : choose_shape(&unrecorded, rank, limit);
    generator->choices = recorded;
    if (rank > 0 && random_one_in(random, 30))
        shape.dims[random_int(random, 0, rank - 1)] = 0;
    return shape;
}

static struct value *earlier_result(const struct generator *generator, int32_t distance) {
    const struct node_list *nodes = &generator->builder.graph->nodes;
    struct value *found = NULL;
    for (size_t i = nodes->count; distance > 0 && i-- > 0;) {
        const struct node *node = nodes->items[i];
        struct value *result = node->outputs[0];
        bool is_inner = generator->arithmetic == QDQ_GROUPS && result->type.quantization;
        if (!is_inner && shape_is_known(&result->type.shape) && result->type.shape.rank <= MAX_PROBED_RANK) {
            found = result;
            distance--;
        }
    }
    return found;
}

/* Even for an earlier result an input of its type is chosen, and then taken back: once the layers before this one have
 * been dropped, those choices make what takes their place. */
static struct value *choose_x(struct generator *generator, const struct hint *hint, bool stands_alone) {
    struct choices *choices = generator->choices;
    int32_t distance = random_one_in(choices->random, 6) ? random_int(choices->random, 1, 6) : 1;
    struct value *earlier = earlier_result(generator, choose(choices, 0, 6, distance));
    struct type type = earlier ? earlier->type : (struct type){.dtype = draw_dtype(generator, hint, stands_alone)};
    if (!earlier)
        type.shape = draw_shape(generator, hint, stands_alone);
    type.dtype = choose(choices, ASSAY_FLOAT32, ASSAY_BFLOAT16, type.dtype);
    type.shape.rank = choose(choices, 0, MAX_PROBED_RANK, type.shape.rank);
    for (int i = 0; i < MAX_PROBED_RANK; i++)
        type.shape.dims[i] = choose(choices, generator->generated->script.is_ordinary, MAX_PROBED_ELEMENTS,
                                    i < type.shape.rank ? type.shape.dims[i] : 0);
    struct mark mark = mark_of(generator);
    struct value *input = new_activation(generator, type.dtype, type.shape, false);
    if (earlier)
        take_back(generator, mark);
    return earlier ? earlier : input;
}

static bool is_empty(const struct value *value) {
    return shape_is_known(&value->type.shape) && shape_count(&value->type.shape) == 0;
}

/* A pattern is drawn whole, but a case may shrink to its first few nodes. */
static struct value *add_pattern(struct generator *generator, const struct hint *hint, struct value *x) {
    enum { WHOLE = 99 };
    const struct graph *graph = generator->builder.graph;
    struct mark end = mark_of(generator);
    size_t kept = (size_t)choose(generator->choices, 1, WHOLE, WHOLE);
    struct value *y = add_hinted(generator, hint, x);
    if (!y || end.nodes + kept >= graph->nodes.count)
        return y;
    const struct node *last = graph->nodes.items[end.nodes + kept - 1];
    end.nodes += kept;
    end.sources += kept;
    end.values = last->outputs[last->output_count - 1]->id + 1;
    end.elements = generator->generated->element_count;
    while (end.inputs < graph->inputs.count && graph->inputs.items[end.inputs]->id < end.values)
        end.inputs++;
    take_back(generator, end);
    return last->outputs[0];
}

static bool add_layer(struct generator *generator, bool stands_alone) {
    struct mark mark = mark_of(generator);
    const struct hint *hint = choose_hint(generator);
    generator->allows_extremes = hint && stands_alone && !hint->sums;
    struct value *x = hint ? choose_x(generator, hint, stands_alone) : NULL;
    struct value *y = x ? (hint->pattern ? add_pattern : add_hinted)(generator, hint, x) : NULL;
    if (y && choose_one_in(generator->choices, 16))
        builder_output(&generator->builder, y);
    if (y && generator->arithmetic == QDQ_GROUPS && y->type.dtype == ASSAY_FLOAT32 &&
        choose_usually(generator->choices, 6))
        y = requantized(generator, y, x);
    if (y && generator->builder.status == ASSAY_OK && !(generator->generated->script.is_ordinary && is_empty(y)))
        return true;
    take_back(generator, mark);
    return false;
}

static bool is_listed(struct value *const *values, size_t count, const struct value *value) {
    for (size_t i = 0; i < count; i++)
        if (values[i] == value)
            return true;
    return false;
}

static void output_loose_ends(struct builder *builder) {
    const struct graph *graph = builder->graph;
    for (size_t i = 0; i < graph->values.count; i++) {
        struct value *value = graph->values.items[i];
        bool is_used = !value->producer || is_listed(graph->outputs.items, graph->outputs.count, value);
        for (size_t j = 0; !is_used && j < graph->nodes.count; j++)
            is_used = is_listed(graph->nodes.items[j]->inputs, graph->nodes.items[j]->input_count, value);
        if (!is_used)
            builder_output(builder, value);
    }
}

/* Returns how many layers to draw. */
static size_t choose_outline(struct generator *generator) {
    static const struct {
        enum rounding of_nodes;
        assay_rounding of_model;
    } ROUNDINGS[] = {
        {ROUNDING_DOUBLE, ASSAY_ROUNDING_DOUBLE}, {ROUNDING_DOUBLE_UP, ASSAY_ROUNDING_DOUBLE_UP},
        {ROUNDING_SINGLE, ASSAY_ROUNDING_SINGLE}, {ROUNDING_FLOAT, ASSAY_ROUNDING_FLOAT},
        {ROUNDING_REAL, ASSAY_ROUNDING_LITERT},   {ROUNDING_DOUBLE_PRECISE, ASSAY_ROUNDING_LITERT},
    };
    struct choices *choices = generator->choices;
    struct generated *generated = generator->generated;
    generator->arithmetic = CHOOSE(choices, PLAIN_NUMBERS, PLAIN_NUMBERS, PLAIN_NUMBERS, QDQ_GROUPS, WHOLE_RECIPES);
    generated->has_recipes = generator->arithmetic == WHOLE_RECIPES;
    generator->layout = choose_one_in(choices, 4) != generated->has_recipes ? CHANNELS_LAST : CHANNELS_FIRST;
    int32_t rounding = choose_int(choices, 0, COUNT_OF(ROUNDINGS) - 1);
    generator->rounding = ROUNDINGS[rounding].of_nodes;
    generated->rounding = generated->has_recipes ? ROUNDINGS[rounding].of_model : ASSAY_ROUNDING_DOUBLE;
    generated->threads = choose_one_in(choices, 8) ? (size_t)CHOOSE(choices, 2, 2, 3, 5) : 1;
    return choose_one_in(choices, 2) ? (size_t)random_int(choices->random, 2, MAX_LAYERS) : 1;
}

static void add_layers(struct generator *generator, const struct script *given) {
    struct script *made = &generator->generated->script;
    struct choices *choices = generator->choices;
    made->outline.count = 0;
    *choices = (struct choices){choices->random, given ? &given->outline : NULL, &made->outline};
    size_t count = choose_outline(generator);
    for (size_t layer = 0; layer < (given ? given->layer_count : count); layer++) {
        bool is_added = false;
        for (int attempt = 0; !is_added && attempt < (given ? 1 : ATTEMPTS); attempt++) {
            *choices = (struct choices){choices->random, given ? &given->layers[layer] : NULL,
                                        &made->layers[made->layer_count]};
            choices->made->count = 0;
            is_added = add_layer(generator, count == 1);
        }
        made->layer_count += is_added;
    }
}

assay_status script_generate(const struct script *script, struct random *random, struct imported_model *model,
                             struct generated *generated, assay_error *error) {
    *generated = (struct generated){.script = *script};
    generated->script.layer_count = 0;
    struct choices choices = {.random = random ? random : &(struct random){0}};
    struct generator generator = {
        .choices = &choices, .builder = builder_start(model->arena, error), .model = model, .generated = generated};
    TRY(generator.builder.status);
    /* The chosen operators may have no quantised form. */
    for (int attempt = 0; generated->script.layer_count == 0 && attempt < (random ? OUTLINE_ATTEMPTS : 1); attempt++)
        add_layers(&generator, random ? NULL : script);
    TRY(generator.builder.status);
    if (generated->script.layer_count == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "the operators refuse every node that was proposed");
    output_loose_ends(&generator.builder);
    generated->node_count = model->nodes.count;
    model->roundings_flip = generator.arithmetic == QDQ_GROUPS;
    return built_finish(model, &generator.builder, "probe");
}
