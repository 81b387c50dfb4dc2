/* Element-wise operators. A node on its own is a chain of one or two links. */
#include "backends/gpu/axes.h"
#include "backends/gpu/kernels/elementwise/chain_params.h"
#include "backends/gpu/lower.h"
#include "ops/chain.h"

#include <stdio.h>

_Static_assert((int)TENSOR_SLOTS == (int)CHAIN_TENSORS && (int)SCALAR_SLOTS == (int)CHAIN_SCALARS &&
                   (int)LINK_SLOTS == (int)CHAIN_LINKS,
               "a slot for each operand of a chain");
_Static_assert((int)TENSOR_SLOTS < (int)MAX_OPERANDS && (int)TENSOR_SLOTS <= (int)MOST_STRIDED_OPERANDS,
               "an operand for each tensor");

/* With fewer elements the launch costs more than the arithmetic, so one kernel interprets all such chains, and none
 * waits for a compilation of its own. */
enum { FEWEST_PRINTED_ELEMENTS = 4096 };

static int32_t type_code(assay_dtype dtype) {
    static const int32_t FLAGS[KIND_LIST + 1] = {
        [KIND_FLOAT] = TYPE_FLOAT, [KIND_SIGNED] = TYPE_SIGNED, [KIND_BOOL] = TYPE_BOOL};
    const struct dtype_traits *traits = dtype_traits(dtype);
    return traits->bits | FLAGS[traits->kind] | (dtype == ASSAY_BFLOAT16 ? TYPE_BFLOAT : 0);
}

static struct word_halves word_of(const struct value *scalar) {
    union cell cell;
    cells_load(scalar->type.dtype, scalar->data, 1, &cell);
    if (!dtype_is_float(scalar->type.dtype))
        return (struct word_halves){(uint32_t)cell.integer, (uint32_t)((uint64_t)cell.integer >> 32)};
    struct word_halves halves = {0};
    memcpy(&halves.low, &(float){(float)cell.real}, sizeof halves.low);
    return halves;
}

/* ---- The parameters, which describe a chain in full ---- */

/* Gives each input of the node a slot, and each tensor among them an operand. */
static void describe_inputs(struct lowering *lowering, struct chain_params *params, int32_t *slots,
                            struct place *tensors) {
    const struct node *node = lowering->node;
    const struct type *y = &node->outputs[0]->type;
    int64_t strides[TENSOR_SLOTS][ASSAY_MAX_RANK];
    const int64_t *of_tensors[TENSOR_SLOTS];
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *x = node->inputs[i];
        if (is_chain_scalar(x)) {
            slots[i] = FIRST_SCALAR_SLOT + params->scalar_count;
            params->scalars[params->scalar_count++] = word_of(x);
        } else {
            int32_t k = slots[i] = params->tensor_count++;
            tensors[k] = lowering_input(lowering, i);
            shape_broadcast_strides(&x->type.shape, &y->shape, strides[k]);
            of_tensors[k] = strides[k];
            if (shape_count(&x->type.shape) == shape_count(&y->shape) && type_bytes(&x->type) == type_bytes(y))
                lowering->step->overwritable |= INPUT(i);
        }
        params->types[slots[i]] = type_code(x->type.dtype);
    }
    struct strided_axes axes = merge_axes(&y->shape, of_tensors, (size_t)params->tensor_count);
    params->count = (int32_t)shape_count(&y->shape);
    params->axes = flat_axes_of(axes.extents, axes.rank);
    memcpy(params->strides, axes.strides, sizeof params->strides);
}

static void describe_links(const struct chain_attrs *chain, const int32_t *input_slots, struct chain_params *params) {
    params->link_count = chain->count;
    for (int32_t k = 0; k < chain->count; k++) {
        const struct link *link = &chain->links[k];
        params->links[k] = (struct link_params){link->form, link->kind, .alpha = link->alpha, .beta = link->beta};
        params->types[FIRST_LINK_SLOT + k] = type_code(link->dtype);
        for (size_t i = 0; i < COUNT_OF(link->operands); i++)
            params->links[k].slots[i] = link->operands[i] < CHAIN_INPUTS
                                            ? input_slots[link->operands[i]]
                                            : FIRST_LINK_SLOT + link->operands[i] - CHAIN_INPUTS;
    }
}

/* ---- The text: interpreted_chain.cl unrolled, with the functions and types as constants ---- */

/* No line is longer than a slot's share. */
struct prelude {
    char text[(SLOT_COUNT + 4) * 160];
    size_t length;
};

PRINTF_LIKE(2) static void print(struct prelude *prelude, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    prelude->length +=
        (size_t)vsnprintf(prelude->text + prelude->length, sizeof prelude->text - prelude->length, format, arguments);
    va_end(arguments);
}

static bool is_broadcast(const struct chain_params *params, int tensor) {
    for (int axis = 0; axis < params->axes.rank; axis++)
        if (params->strides[tensor][axis] == 0)
            return true;
    return false;
}

static void print_chain(struct prelude *prelude, const struct chain_params *params) {
    const int32_t *types = params->types;
    print(prelude, "#include \"backends/gpu/kernels/elementwise/links.cl\"\n"
                   "INLINED void run_chain(const struct chain_params *p, GLOBAL char *y, struct tensors x, int i) {\n");
    for (int k = 0; k < params->tensor_count; k++) {
        print(prelude, "    word s%d = load_element(x.elements[%d], %d, ", k, k, types[k]);
        if (is_broadcast(params, k))
            print(prelude, "strided_offset(&p->axes, %d, p->strides[%d], i));\n", params->axes.rank, k);
        else
            print(prelude, "i);\n");
    }
    for (int k = 0; k < params->scalar_count; k++)
        print(prelude, "    word s%d = joined(p->scalars[%d]);\n", FIRST_SCALAR_SLOT + k, k);
    for (int k = 0; k < params->link_count; k++) {
        const struct link_params *link = &params->links[k];
        int a = link->slots[0], b = link->slots[1], c = link->slots[2], own = FIRST_LINK_SLOT + k;
        print(prelude,
              "    word s%d = link_result(%d, %d, %d, %d, %d, s%d, s%d, s%d, p->links[%d].alpha, p->links[%d].beta);\n",
              own, link->form, link->kind, types[own], types[a], types[b], a, b, c, k, k);
    }
    int last = FIRST_LINK_SLOT + params->link_count - 1;
    print(prelude, "    store_element(y, %d, i, s%d);\n}\n", types[last], last);
}

/* ---- Lowerings ---- */

static void launch_chain(struct lowering *lowering, const struct chain_attrs *chain) {
    struct chain_params params = {0};
    struct prelude prelude = {0};
    struct gpu_launch launch = {"elementwise/chain.cl",
                                prelude.text,
                                "chain",
                                &params,
                                sizeof params,
                                .operands = {lowering_output(lowering, 0)}};
    int32_t slots[CHAIN_INPUTS] = {0};
    describe_inputs(lowering, &params, slots, launch.operands + 1);
    describe_links(chain, slots, &params);
    print(&prelude, "#define DIVIDES_EXACTLY %d\n", limits_of(lowering)->divides_exactly);
    if (params.count < FEWEST_PRINTED_ELEMENTS)
        print(&prelude, "#include \"backends/gpu/kernels/elementwise/interpreted_chain.cl\"\n");
    else
        print_chain(&prelude, &params);
    launch.grid = flat_grid(lowering, (size_t)params.count);
    gpu_launch(lowering, launch);
}

static bool lower_chain(struct lowering *lowering) {
    lowering->step->kernel = "chain";
    launch_chain(lowering, lowering->node->attrs);
    return true;
}

static bool lower_link(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (chain_links_of(node) == 0)
        return false;
    struct chain_attrs chain = {0};
    chain_append(&chain, node, (const int32_t[]){0, 1, 2});
    lowering->step->kernel = node->op == &op_unary    ? unary_name(((const struct unary_attrs *)node->attrs)->kind)
                             : node->op == &op_binary ? binary_name(((const struct binary_attrs *)node->attrs)->kind)
                                                      : node->op->name;
    launch_chain(lowering, &chain);
    return true;
}

static bool lower_range(struct lowering *lowering) {
    enum { START, LIMIT, DELTA };
    const struct node *node = lowering->node;
    const struct type *y = &node->outputs[0]->type;
    if (!fits_chain(y->dtype))
        return false;
    struct range_params params = {(int32_t)shape_count(&y->shape), type_code(y->dtype), word_of(node->inputs[START]),
                                  word_of(node->inputs[DELTA])};
    lowering->step->kernel = "range";
    gpu_launch(lowering, (struct gpu_launch){"elementwise/range.cl",
                                             NULL,
                                             "range",
                                             &params,
                                             sizeof params,
                                             flat_grid(lowering, (size_t)params.count),
                                             {lowering_output(lowering, 0)}});
    return true;
}

const struct gpu_lowering GPU_ELEMENTWISE[] = {
    {&op_chain, lower_chain},
    {&op_unary, lower_link},
    {&op_binary, lower_link},
    {&op_select, lower_link},
    {&op_cast, lower_link},
    {&op_range, lower_range},
    {NULL, NULL},
};

/* ---- The casts around a float32 kernel ---- */

static struct gpu_launch widening_launch(const struct lowering *lowering, const struct widening_params *params,
                                         struct place to, struct place from) {
    return (struct gpu_launch){"elementwise/widening.cl",
                               NULL,
                               "widening",
                               params,
                               sizeof *params,
                               flat_grid(lowering, (size_t)params->count),
                               {to, from}};
}

static struct place widen(struct lowering *lowering, const struct type *type, struct place from) {
    struct widening_params params = {(int32_t)shape_count(&type->shape), type_code(type->dtype), true};
    return gpu_derive(lowering, widening_launch(lowering, &params, (struct place){0}, from),
                      (size_t)params.count * sizeof(float));
}

static void narrow(struct lowering *lowering, const struct type *type, struct place to, struct place from) {
    struct widening_params params = {(int32_t)shape_count(&type->shape), type_code(type->dtype), false};
    if (params.count > 0)
        gpu_launch(lowering, widening_launch(lowering, &params, to, from));
}

const struct widening GPU_WIDENING = {widen, narrow};
