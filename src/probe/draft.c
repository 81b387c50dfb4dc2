/* Makes a node from its operator's record, and from the hint where the record is silent. */
#include "probe/generator.h"

#include "base/arithmetic.h"
#include "formats/built.h"
#include "ops/rules.h"

#include <string.h>

static const double MAX_FLOPS = 4e6;

static bool is_affordable(const struct node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        const assay_shape *shape = output_shape(node, i);
        if (!shape_is_known(shape))
            return true;
        if (shape_count(shape) > MAX_PROBED_ELEMENTS)
            return false;
    }
    return !node->op->flops || node->op->flops(node) <= MAX_FLOPS;
}

struct value *add_node(struct generator *generator, const struct node_spec *spec) {
    struct builder *builder = &generator->builder;
    if (builder->status != ASSAY_OK)
        return NULL;
    const char *name = arena_format(builder->arena, "%s%zu", spec->op->name, generator->model->nodes.count);
    built_add_source(generator->model, builder, name, spec->op->name);
    struct node *node = builder->status == ASSAY_OK ? builder_node(builder, spec) : NULL;
    builder->source = NULL;
    if (node && !is_affordable(node))
        builder_fail(builder, ASSAY_BAD_MODEL, "the node is too large");
    for (size_t i = 0; node && i < node->output_count; i++)
        if (!(node->outputs[i]->name = i ? arena_format(builder->arena, "%s_%zu", name, i) : name))
            builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    return node && builder->status == ASSAY_OK ? node->outputs[0] : NULL;
}

struct value *choose_partner(struct generator *generator, const struct value *x, assay_shape shape) {
    const struct value_list *values = &generator->builder.graph->values;
    struct value *found = NULL;
    int skipped = CHOOSE(generator->choices, -1, -1, 0, 1, 2, 3);
    for (size_t i = values->count; skipped >= 0 && i-- > 0;) {
        struct value *value = values->items[i];
        bool fits = !value->data && value->type.dtype == x->type.dtype && shape_is_known(&value->type.shape) &&
                    shape_equal(&value->type.shape, &shape) && !value->type.quantization == !x->type.quantization;
        if (fits && (value != x || skipped == 0)) {
            found = value;
            skipped--;
        }
    }
    return found ? found : new_activation(generator, x->type.dtype, shape, choose_one_in(generator->choices, 2));
}

struct unary_attrs choose_function(struct choices *choices, enum unary_kind last) {
    struct random *random = choices->random;
    enum unary_kind drawn = random_one_in(random, 5) ? UNARY_CLIP : random_int(random, UNARY_CLIP, last);
    struct unary_attrs function = {.kind = choose(choices, UNARY_CLIP, last, drawn)};
    if (function.kind == UNARY_CLIP) {
        function.alpha = (float)CHOOSE_REAL(choices, 0, 0, -1, -0.25, -INFINITY);
        function.beta = (float)CHOOSE_REAL(choices, INFINITY, INFINITY, 6, 1, 0.5);
    } else if (function.kind <= UNARY_HARD_SWISH ||
               (function.kind >= UNARY_ELU && function.kind <= UNARY_THRESHOLDED_RELU)) {
        function.alpha = (float)CHOOSE_REAL(choices, 1.0 / 6, 0.2, 1, 1.5);
        function.beta = (float)CHOOSE_REAL(choices, 0.5, 0.5, 1);
    }
    return function;
}

static int32_t int_field(struct draft *draft, const struct attr_field *field) {
    if (field->kind == ATTR_INT && !strstr(field->name, "axis"))
        return choose_int(draft->choices, 1, 4);
    int32_t axis = choose_axis(draft->choices, draft->shape->rank);
    draft->axis = resolve_axis(axis, draft->shape->rank);
    return axis;
}

static int32_t bool_field(struct draft *draft, const struct attr_field *field) {
    (void)field;
    return choose_one_in(draft->choices, 2);
}

static int32_t enum_field(struct draft *draft, const struct attr_field *field) {
    int64_t count = 1;
    while (field->names[count])
        count++;
    /* The first few are what models use most, and what has kernels. */
    struct random *random = draft->choices->random;
    int64_t likely = random_one_in(random, 2) ? min_int(count, 4) : count;
    return choose(draft->choices, 0, count - 1, random_int(random, 0, likely - 1));
}

static int32_t dtype_field(struct draft *draft, const struct attr_field *field) {
    (void)field;
    return CHOOSE(draft->choices, ASSAY_FLOAT32, ASSAY_FLOAT32, ASSAY_INT32, ASSAY_INT64, ASSAY_INT8, ASSAY_UINT8,
                  ASSAY_BOOL, ASSAY_FLOAT16, ASSAY_BFLOAT16, ASSAY_FLOAT64, ASSAY_INT16);
}

static int32_t layout_field(struct draft *draft, const struct attr_field *field) {
    (void)field;
    return (int32_t)draft->generator->layout ^ choose_one_in(draft->choices, 12);
}

static struct permutation choose_permutation(struct choices *choices, int rank) {
    struct permutation permutation = {.rank = rank};
    if (rank > 2 && choose_one_in(choices, 3)) {
        permutation = permutation_to_channels_last(rank);
        return choose_one_in(choices, 2) ? permutation_inverse(&permutation) : permutation;
    }
    for (int i = 0; i < rank; i++) {
        int other = i - choose_int(choices, 0, i);
        permutation.axes[i] = permutation.axes[other];
        permutation.axes[other] = i;
    }
    return permutation;
}

/* Windows of 1 and of 3 have kernels of their own. */
static struct window choose_usual_window(struct choices *choices, int rank) {
    int32_t size = CHOOSE(choices, 1, 3, 3, 0, 0, 0);
    struct window window = size ? UNIT_WINDOW : choose_window(choices, rank);
    for (int i = 0; size && i < rank; i++) {
        window.size[i] = size;
        window.pad_begin[i] = size == 1 ? 0 : CHOOSE(choices, 0, 1, 1, 1, 2);
        window.pad_end[i] = size == 1 ? 0 : CHOOSE(choices, 0, 1, 1, 1, 2);
    }
    window.rank = rank;
    return window;
}

static void choose_attribute(struct draft *draft, const struct attr_field *field) {
    static int32_t (*const INTEGER_FIELDS[ATTR_UNARY + 1])(struct draft *, const struct attr_field *) = {
        [ATTR_INT] = int_field,   [ATTR_AXIS] = int_field,    [ATTR_BOOL] = bool_field,
        [ATTR_ENUM] = enum_field, [ATTR_DTYPE] = dtype_field, [ATTR_LAYOUT] = layout_field,
    };
    struct choices *choices = draft->choices;
    void *member = (char *)draft->attrs + field->offset;
    if (INTEGER_FIELDS[field->kind])
        *(int32_t *)member = INTEGER_FIELDS[field->kind](draft, field);
    else if (field->kind == ATTR_FLOAT)
        *(float *)member = (float)(strstr(field->name, "epsilon") ? CHOOSE_REAL(choices, 0.1, 1e-3, 1e-5, 1e-5)
                                                                  : CHOOSE_REAL(choices, 1, 0.5, 0.75, 2));
    else if (field->kind == ATTR_PERMUTATION)
        *(struct permutation *)member = choose_permutation(choices, draft->shape->rank);
    else if (field->kind == ATTR_WINDOW)
        *(struct window *)member = choose_usual_window(choices, draft->shape->rank - 2);
    else if (draft->spec.op == &op_unary)
        *(struct unary_attrs *)member = choose_function(choices, UNARY_KIND_COUNT - 1);
    else if (choose_one_in(choices, 4))
        *(struct unary_attrs *)member =
            choose_function(choices, draft->x->type.quantization ? UNARY_CLIP : UNARY_LAST_ACTIVATION);
}

static struct value *some_axes(struct draft *draft) {
    int64_t axes[MAX_PROBED_RANK];
    size_t count = 0;
    for (int axis = 0; axis < draft->shape->rank; axis++)
        if (choose_one_in(draft->choices, 2))
            axes[count++] = axis - (choose_one_in(draft->choices, 2) ? draft->shape->rank : 0);
    return builder_integers(&draft->generator->builder, axes, count);
}

static struct value *broadcast_partner(struct draft *draft) {
    assay_shape shape =
        choose_one_in(draft->choices, 2) ? choose_narrowing(draft->choices, *draft->shape) : *draft->shape;
    for (int i = 0; i < shape.rank; i++)
        if (draft->shape->dims[draft->shape->rank - shape.rank + i] == 1 && choose_one_in(draft->choices, 8))
            shape.dims[i] = choose_extent(draft->choices, 9);
    return choose_partner(draft->generator, draft->x, shape);
}

static operand_fn *operand_maker(const struct hint *hint, size_t index) {
    if (index < COUNT_OF(hint->operands) && hint->operands[index])
        return hint->operands[index];
    if (index == hint->op->axes_input && !hint->complete)
        return some_axes;
    return index < hint->op->min_inputs && input_set_has(hint->op->aligned_inputs, index) ? broadcast_partner : NULL;
}

static void choose_operands(struct draft *draft, const struct hint *hint) {
    const struct op *op = hint->op;
    for (size_t i = 1; i < min_size(op->max_inputs, MAX_OPERANDS); i++) {
        operand_fn *make = operand_maker(hint, i);
        if (make && (i < op->min_inputs || choose_usually(draft->choices, 4)))
            draft->inputs[i] = make(draft);
    }
    if (hint->complete)
        hint->complete(draft);
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        if (draft->inputs[i] || i < op->min_inputs)
            draft->spec.input_count = i + 1;
}

struct value *add_hinted(struct generator *generator, const struct hint *hint, struct value *x) {
    struct builder *builder = &generator->builder;
    if (!x || !shape_is_known(&x->type.shape) || x->type.shape.rank < hint->min_rank ||
        x->type.shape.rank > (hint->max_rank ? hint->max_rank : MAX_PROBED_RANK)) {
        builder_fail(builder, ASSAY_BAD_MODEL, "%s does not suit that rank", hint_name(hint));
        return NULL;
    }
    if (hint->pattern)
        return hint->pattern(generator, x);
    const struct op *op = hint->op;
    struct draft draft = {.generator = generator,
                          .choices = generator->choices,
                          .x = x,
                          .shape = &x->type.shape,
                          .attrs = builder_allocate(builder, 1, op->attrs_size),
                          .inputs = {x}};
    if (builder->status != ASSAY_OK)
        return NULL;
    draft.spec = (struct node_spec){.op = op, .attrs = draft.attrs, .inputs = draft.inputs};
    if (op->max_outputs > 1)
        draft.spec.output_count = (size_t)choose_int(draft.choices, 1, min_int((int64_t)op->max_outputs, 3));
    struct type result;
    if (x->type.quantization && op->quantized) {
        result = choose_result_type(generator, x);
        draft.spec.result = &result;
        draft.spec.rounding = generator->rounding;
    }
    for (const struct attr_field *field = op->fields; field && field->name; field++)
        choose_attribute(&draft, field);
    choose_operands(&draft, hint);
    return add_node(generator, &draft.spec);
}

struct value *add_operator(struct generator *generator, const struct op *op, struct value *x) {
    const struct hint *hint = HINTS;
    while (hint->op != op)
        hint++;
    return add_hinted(generator, hint, x);
}
