/* Supplies TensorFlow's BatchMatMulV2, which a converter may leave in a model as a custom operator. Runs the model on
 * the given tensors, prints its outputs, and has Assay check every step.
 *
 *     custom_operator model.circle input_0.npy input_1.npy
 *
 * Exits 0 if the verification passes, 1 if it fails, and 2 on an error. */
#include <assay/assay.h>

#include <stdio.h>

static assay_status refuse(assay_error *error, assay_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

/* The last two axes of an operand, which an attribute may say are swapped. */
struct matrix {
    int64_t rows, columns, row_step, column_step;
};

static struct matrix matrix_of(const assay_custom_call *call, size_t input) {
    const assay_shape *shape = &call->inputs[input].shape;
    int64_t height = shape->dims[shape->rank - 2], width = shape->dims[shape->rank - 1];
    if (assay_custom_number(call, input == 0 ? "adj_x" : "adj_y", 0) != 0)
        return (struct matrix){width, height, 1, width};
    return (struct matrix){height, width, width, 1};
}

static assay_status check_node(const assay_custom_call *call, assay_error *error) {
    if (call->input_count != 2 || call->output_count != 1)
        return refuse(error, ASSAY_BAD_MODEL, "it needs two inputs and one output");
    if (call->inputs[0].dtype != ASSAY_FLOAT32 || call->inputs[1].dtype != ASSAY_FLOAT32)
        return refuse(error, ASSAY_UNSUPPORTED, "only float32 is supported");
    call->outputs[0].dtype = ASSAY_FLOAT32;
    return ASSAY_OK;
}

static assay_status infer_shapes(const assay_custom_call *call, assay_error *error) {
    const assay_shape *a = &call->inputs[0].shape, *b = &call->inputs[1].shape;
    bool same_batch = a->rank >= 2 && a->rank == b->rank;
    for (int axis = 0; same_batch && axis < a->rank - 2; axis++)
        same_batch = a->dims[axis] == b->dims[axis];
    if (!same_batch)
        return refuse(error, ASSAY_UNSUPPORTED, "the operands must be equal batches of matrices");
    if (matrix_of(call, 0).columns != matrix_of(call, 1).rows)
        return refuse(error, ASSAY_BAD_INPUT, "the matrices do not fit each other");
    assay_shape *result = &call->outputs[0].shape;
    *result = *a;
    result->dims[a->rank - 2] = matrix_of(call, 0).rows;
    result->dims[a->rank - 1] = matrix_of(call, 1).columns;
    return ASSAY_OK;
}

static assay_status multiply(const assay_custom_call *call, assay_error *error) {
    (void)error;
    struct matrix left = matrix_of(call, 0), right = matrix_of(call, 1);
    const float *a = call->inputs[0].data, *b = call->inputs[1].data;
    float *result = call->outputs[0].data, *end = result + assay_tensor_count(&call->outputs[0]);
    for (; result < end; a += left.rows * left.columns, b += right.rows * right.columns)
        for (int64_t row = 0; row < left.rows; row++)
            for (int64_t column = 0; column < right.columns; column++) {
                float sum = 0;
                for (int64_t k = 0; k < left.columns; k++)
                    sum += a[row * left.row_step + k * left.column_step] *
                           b[k * right.row_step + column * right.column_step];
                *result++ = sum;
            }
    return ASSAY_OK;
}

static const assay_custom_operator BATCH_MATMUL = {
    .size = sizeof BATCH_MATMUL,
    .name = "BatchMatMulV2",
    .infer_dtypes = check_node,
    .infer_shapes = infer_shapes,
    .run = multiply,
};

static void print_outputs(const assay_session *session) {
    const assay_session_info *info = assay_session_describe(session);
    for (size_t i = 0; i < info->output_count; i++) {
        const assay_tensor *output = assay_session_output(session, i);
        printf("%s:", info->output_names[i]);
        for (size_t k = 0; k < assay_tensor_count(output); k++)
            printf(" %.9g", assay_tensor_get(output, k));
        putchar('\n');
    }
}

enum { MAX_INPUTS = 16 };

int main(int argc, char **argv) {
    if (argc < 2 || argc > 2 + MAX_INPUTS) {
        fputs("usage: custom_operator MODEL INPUT...\n", stderr);
        return 2;
    }
    const assay_custom_operator *operators[] = {&BATCH_MATMUL};
    const assay_model_options options = {
        .size = sizeof options, .custom_operators = operators, .custom_operator_count = 1};
    assay_error error;
    assay_model *model = NULL;
    assay_session *session = NULL;
    assay_tensor *inputs[MAX_INPUTS] = {NULL};
    assay_report *report = NULL;

    assay_status status = assay_model_open(argv[1], &options, &model, &error);
    if (status == ASSAY_OK)
        status = assay_session_create(model, NULL, &session, &error);
    for (int i = 0; i < argc - 2 && status == ASSAY_OK; i++) {
        status = assay_tensor_read(argv[2 + i], NULL, &inputs[i], &error);
        if (status == ASSAY_OK)
            status = assay_session_set_input(session, (size_t)i, inputs[i], &error);
    }
    if (status == ASSAY_OK)
        status = assay_verify(session, NULL, &report, &error);

    int exit_code = 2;
    if (status == ASSAY_OK) {
        print_outputs(session);
        printf("%zu steps verified, %zu faults\n", report->step_count, report->fault_count);
        exit_code = report->fault_count == 0 ? 0 : 1;
    } else {
        fprintf(stderr, "custom_operator: %s\n", error.message);
    }
    assay_report_free(report);
    assay_session_close(session);
    for (size_t i = 0; i < MAX_INPUTS; i++)
        assay_tensor_free(inputs[i]);
    assay_model_close(model);
    return exit_code;
}
