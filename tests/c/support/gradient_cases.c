#include "support/gradient_cases.h"

#include "support/counting_allocator.h"
#include "support/devices.h"
#include "support/sessions.h"
#include "train/differentiate.h"

enum { DIRECTIONS = 2, MAX_CHECKED_OPS = 64 };

/* Rounding leaves a central difference about 1e-10 of the terms of its sum, and truncation less. */
static const double STEP = 1e-6, TOLERANCE = 1e-7;

static struct {
    const struct op *op;
    input_set inputs;
} checked[MAX_CHECKED_OPS];

static input_set *checked_entry(const struct op *op) {
    size_t i = 0;
    while (checked[i].op && checked[i].op != op)
        assert_true(++i < MAX_CHECKED_OPS);
    checked[i].op = op;
    return &checked[i].inputs;
}

input_set checked_inputs(const struct op *op) {
    return *checked_entry(op);
}

static void note_uses(const struct graph *graph, size_t forward_nodes, const struct value *variable) {
    for (size_t n = 0; n < forward_nodes; n++)
        for (size_t i = 0; i < graph->nodes.items[n]->input_count; i++)
            if (graph->nodes.items[n]->inputs[i] == variable)
                *checked_entry(graph->nodes.items[n]->op) |= INPUT(i);
}

static void fill_between(struct gradient_case *test, void *data, size_t count, double low, double high) {
    for (size_t i = 0; i < count; i++) {
        union cell cell = {.real = random_real(test->random, low, high)};
        cells_store(test->dtype, &cell, 1, (char *)data + i * assay_dtype_size(test->dtype));
    }
}

/* Variables are the first inputs. */
struct value *add_variable(struct gradient_case *test, assay_shape shape, double low, double high) {
    assert_int_equal(test->network.builder.graph->inputs.count, test->variable_count);
    struct value *variable = network_input(&test->network, test->dtype, shape);
    fill_between(test, test->network.inputs[test->variable_count].data, shape_count(&shape), low, high);
    return test->variables[test->variable_count++] = variable;
}

struct value *add_operand(struct gradient_case *test, assay_shape shape, double low, double high) {
    if (!random_one_in(test->random, 5))
        return add_variable(test, shape, low, high);
    void *data;
    struct value *constant =
        builder_new_constant(&test->network.builder, &(struct type){.dtype = test->dtype, .shape = shape}, &data);
    ASSERT_OK(test->network.builder.status);
    fill_between(test, data, shape_count(&shape), low, high);
    return constant;
}

void add_gradients(struct gradient_case *test, struct value *result, struct value *seed) {
    struct network *network = &test->network;
    struct value *gradients[MAX_NETWORK_INPUTS];
    differentiate(&network->builder, &(struct differentiation){.result = result,
                                                               .seed = seed,
                                                               .variables = test->variables,
                                                               .gradients = gradients,
                                                               .count = test->variable_count});
    ASSERT_OK(network->builder.status);
    for (size_t i = 0; i < test->variable_count; i++) {
        assert_true(type_equal(&gradients[i]->type, &test->variables[i]->type));
        network_output(network, NODE(network, NULL, &op_identity, NULL, gradients[i]));
    }
}

/* The inputs are the variables and then the seed; the outputs are the result and then the gradients. Returns the number
 * of nodes that the result takes. */
static size_t build_case(struct gradient_case *test, const struct gradient_family *family,
                         const assay_allocator *allocator) {
    test->network = network_start(test->number, allocator);
    test->random = &test->network.random;
    struct value *result = family->build(test);
    size_t forward_nodes = test->network.builder.graph->nodes.count;
    network_output(&test->network, result);
    add_gradients(test, result, network_input(&test->network, result->type.dtype, result->type.shape));
    network_finish(&test->network, NULL);
    return forward_nodes;
}

struct dot {
    double sum, magnitude;
};

static struct dot dot_product(const assay_tensor *a, const double *b) {
    struct dot dot = {0, 0};
    for (size_t i = 0; i < shape_count(&a->shape); i++) {
        dot.sum += ((const double *)a->data)[i] * b[i];
        dot.magnitude += fabs(((const double *)a->data)[i] * b[i]);
    }
    return dot;
}

/* sum(result * seed), with one variable moved by `step` times the direction. */
static struct dot objective(struct gradient_case *test, assay_session *session, size_t variable,
                            const double *direction, double step) {
    const assay_tensor *start = &test->network.inputs[variable];
    assay_tensor moved = *start;
    double *cells = moved.data = arena_data(&test->network.model->arena, shape_count(&start->shape) * sizeof *cells);
    for (size_t i = 0; i < shape_count(&start->shape); i++)
        cells[i] = ((const double *)start->data)[i] + step * direction[i];
    ASSERT_OK(assay_session_set_input(session, variable, &moved, &test_error));
    return dot_product(run_session(session), test->network.inputs[test->variable_count].data);
}

/* A wrong element shows along almost any direction. Returns whether the gradient is other than zero. */
static bool check_direction(struct gradient_case *test, assay_session *session, size_t variable) {
    size_t count = shape_count(&test->variables[variable]->type.shape);
    double *direction = arena_data(&test->network.model->arena, count * sizeof *direction);
    for (size_t i = 0; i < count; i++)
        direction[i] = random_magnitude(test->random, 0.5, 1);
    struct dot ahead = objective(test, session, variable, direction, STEP);
    struct dot behind = objective(test, session, variable, direction, -STEP);
    objective(test, session, variable, direction, 0);
    struct dot claimed = dot_product(assay_session_output(session, 1 + variable), direction);
    double measured = (ahead.sum - behind.sum) / (2 * STEP);
    if (!(fabs(measured - claimed.sum) <= TOLERANCE * (claimed.magnitude + ahead.magnitude / 10))) {
        print_network(&test->network);
        FAIL_TEST("case %zu, input %zu: the slope is %.12g, not %.12g", test->number, variable, measured, claimed.sum);
    }
    return claimed.magnitude > 0;
}

static void check_differences(struct gradient_case *test, size_t forward_nodes) {
    assay_session *session = open_session(&test->network, &reference_backend, (assay_session_options){0});
    for (size_t variable = 0; variable < test->variable_count; variable++)
        for (int i = 0; i < DIRECTIONS; i++)
            if (check_direction(test, session, variable))
                note_uses(test->network.builder.graph, forward_nodes, test->variables[variable]);
    assay_session_close(session);
}

static void check_kernels(const struct gradient_case *test, const struct backend *backend) {
    assay_session *session = open_session(&test->network, backend, (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    print_faults(report);
    if (report->fault_count) {
        print_network(&test->network);
        FAIL_TEST("case %zu on %s: a step is wrong", test->number,
                  backend->device ? backend->device->name : backend->isa);
    }
    assay_report_free(report);
    assay_session_close(session);
}

void test_gradient_family(void **state) {
    const struct gradient_family *family = *state;
    const struct backend *const *backends = tests_are_on_device() ? device_backends() : cpu_backends();
    static struct counting_allocator counter;
    counting_allocator_start(&counter);
    for (size_t number = 0; number < family->cases * test_effort(); number++) {
        struct gradient_case wide = {.number = number, .dtype = ASSAY_FLOAT64};
        check_differences(&wide, build_case(&wide, family, &counter.allocator));
        network_close(&wide.network);

        struct gradient_case narrow = {.number = number, .dtype = ASSAY_FLOAT32};
        build_case(&narrow, family, &counter.allocator);
        for (const struct backend *const *backend = backends; *backend; backend++)
            check_kernels(&narrow, *backend);
        network_close(&narrow.network);
    }
    assert_int_equal(counter.live_blocks, 0);
}
