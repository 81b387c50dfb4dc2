/* A program in onnx-mlir's style, valid as C and as C++. It is linked with two libraries: sum.so, which gives a + b and
 * the rows of that at two indices, and difference.so, which does the same with a - b. Both are 3x2 floats. */
#include <OnnxMlirRuntime.h>

#include <errno.h>
#include <pthread.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
OMTensorList *run_main_graph(OMTensorList *inputs);
OMTensorList *run_main_graph_sum(OMTensorList *inputs);
OMTensorList *run_main_graph_difference(OMTensorList *inputs);
#ifdef __cplusplus
}
#endif

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static const int64_t SHAPE[] = {3, 2}, INDEX_SHAPE[] = {2};
static float a[] = {1, 2, 3, 4, 5, 6}, b[] = {10, 20, 30, 40, 50, 60};
static int64_t indices[] = {2, 0};
static const float SUM[] = {11, 22, 33, 44, 55, 66}, DIFFERENCE[] = {-9, -18, -27, -36, -45, -54};

static OMTensorList *inputs_with(OMTensor *first) {
    OMTensor *tensors[] = {first, omTensorCreate(b, SHAPE, 2, ONNX_TYPE_FLOAT),
                           omTensorCreate(indices, INDEX_SHAPE, 1, ONNX_TYPE_INT64)};
    return omTensorListCreate(tensors, 3);
}

static void expect(OMTensorList *(*run)(OMTensorList *), OMTensor *first, const float expected[6]) {
    OMTensorList *inputs = inputs_with(first), *outputs = run(inputs);
    omTensorListDestroy(inputs);
    CHECK(outputs && omTensorListGetSize(outputs) == 2 && !omTensorListGetOmtByIndex(outputs, 2));
    const OMTensor *whole = omTensorListGetOmtByIndex(outputs, 0);
    CHECK(omTensorGetDataType(whole) == ONNX_TYPE_FLOAT && omTensorGetOwning(whole));
    CHECK(omTensorGetRank(whole) == 2 && omTensorGetShape(whole)[0] == 3 && omTensorGetStrides(whole)[0] == 2);
    CHECK(omTensorGetNumElems(whole) == 6 && omTensorGetBufferSize(whole) == 24);
    const float *values = (const float *)omTensorGetDataPtr(whole);
    const float *rows = (const float *)omTensorGetDataPtr(omTensorListGetOmtArray(outputs)[1]);
    for (int i = 0; i < 6; i++)
        CHECK(values[i] == expected[i]);
    CHECK(rows[0] == expected[4] && rows[1] == expected[5] && rows[2] == expected[0] && rows[3] == expected[1]);
    omTensorListDestroy(outputs);
}

static void expect_refusal(OMTensorList *inputs) {
    errno = 0;
    CHECK(!run_main_graph(inputs) && errno == EINVAL);
    omTensorListDestroy(inputs);
}

static void *run_both_often(void *unused) {
    for (int i = 0; i < 500; i++) {
        expect(run_main_graph_sum, omTensorCreate(a, SHAPE, 2, ONNX_TYPE_FLOAT), SUM);
        expect(run_main_graph_difference, omTensorCreate(a, SHAPE, 2, ONNX_TYPE_FLOAT), DIFFERENCE);
    }
    return unused;
}

static void check_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, run_both_often, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void check_strides(void) {
    float transposed[] = {1, 3, 5, 2, 4, 6}, reversed[] = {6, 5, 4, 3, 2, 1};
    const int64_t by_column[] = {1, 3}, backwards_in_bytes[] = {-8, -4};
    OMTensor *tensor = omTensorCreate(transposed, SHAPE, 2, ONNX_TYPE_FLOAT);
    omTensorSetStrides(tensor, by_column);
    omTensorPrint("%t: %d\n", tensor);
    expect(run_main_graph, tensor, SUM);
    tensor = omTensorCreate(&reversed[5], SHAPE, 2, ONNX_TYPE_FLOAT);
    omTensorSetStridesWithPyArrayStrides(tensor, backwards_in_bytes);
    expect(run_main_graph, tensor, SUM);
}

static void check_ownership(void) {
    OMTensor *tensor = omTensorCreateEmpty(SHAPE, 2, ONNX_TYPE_FLOAT);
    void *data = memcpy(omTensorGetAllocatedPtr(tensor), a, sizeof a);
    omTensorListDestroyShallow(omTensorListCreate(&tensor, 1));
    omTensorSetOwning(tensor, false);
    expect(run_main_graph, tensor, SUM);
    expect(run_main_graph, omTensorCreateWithOwnership(data, SHAPE, 2, ONNX_TYPE_FLOAT, true), SUM);
}

static void check_refusals(void) {
    const int64_t other_shape[] = {2, 3}, vast[] = {INT64_MAX / 2, 2};
    expect_refusal(NULL);
    expect_refusal(omTensorListCreate(NULL, 0));
    expect_refusal(inputs_with(NULL));
    expect_refusal(inputs_with(omTensorCreate(NULL, SHAPE, 2, ONNX_TYPE_FLOAT)));
    expect_refusal(inputs_with(omTensorCreate(a, SHAPE, 2, ONNX_TYPE_INT32)));
    expect_refusal(inputs_with(omTensorCreate(a, SHAPE, 1, ONNX_TYPE_FLOAT)));
    expect_refusal(inputs_with(omTensorCreate(a, other_shape, 2, ONNX_TYPE_FLOAT)));
    indices[0] = 3;
    expect_refusal(inputs_with(omTensorCreate(a, SHAPE, 2, ONNX_TYPE_FLOAT)));
    indices[0] = 2;
    CHECK(!omTensorCreateEmpty(vast, 2, ONNX_TYPE_FLOAT) && !omTensorCreate(a, SHAPE, -1, ONNX_TYPE_FLOAT));
}

static void check_queries(void) {
    int64_t count = 0;
    const char *const *names = omQueryEntryPoints(&count);
    CHECK(count == 2 && strcmp(names[0], "run_main_graph") == 0 && strcmp(names[1], "run_main_graph_sum") == 0);
    CHECK(!names[2] && omInputSignature(names[0]) && omOutputSignature(names[1]) && !omInputSignature("other"));
    CHECK(getDataTypeSize(ONNX_TYPE_INT64) == 8 && getDataTypeSize(ONNX_TYPE_INT4) == 1);
}

static void print_other_types(void) {
    int8_t bytes[] = {-128, 127};
    uint16_t halves[] = {0xbe00, 0x7c00};
    OMTensor *tensor = omTensorCreate(bytes, INDEX_SHAPE, 1, ONNX_TYPE_INT8);
    omTensorPrint("%d %e and no more", tensor);
    omTensorDestroy(tensor);
    tensor = omTensorCreate(halves, INDEX_SHAPE, 1, ONNX_TYPE_FLOAT16);
    omTensorPrint("%d\n", tensor);
    omTensorDestroy(tensor);
}

int main(void) {
    check_refusals();
    check_strides();
    check_ownership();
    check_queries();
    check_threads();
    print_other_types();
    return 0;
}
