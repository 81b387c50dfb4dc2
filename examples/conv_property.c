/* A property test of the compiler, after onnx-mlir's: any convolution, compiled to a shared library, gives what seven
 * plain loops give.
 *
 *     conv_property [RANDOM_CASES [SEED]]
 *
 * Tries that many random convolutions (by default 20), then all 81 ways to pad a small one by 0 to 2 on each side.
 * Exits 0 if every one agrees, 1 if one does not, and 2 on an error. */
#include <assay/assay.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum outcome { AGREES, DIFFERS, ERROR };

/* The filter has as many channels coming out as going in. */
struct convolution {
    int batch, channels, height, width;
    int kernel_height, kernel_width;
    int top, bottom, left, right;
};

struct trial {
    struct convolution conv;
    assay_shape inferred; /* for the result, before anything has run */
    assay_tensor *image, *filter, *result;
    bool by_winograd;
};

/* In a temporary folder. */
static const char LIBRARY[] = "conv.so", HEADER[] = "model.h";

/* ---- Random cases ---- */

static uint64_t random_state;

static uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

/* Both ends are included. */
static int between(int low, int high) {
    return low + (int)(random_bits() % (uint32_t)(high - low + 1));
}

static struct convolution random_convolution(void) {
    struct convolution conv;
    conv.batch = between(1, 9);
    conv.channels = between(1, 19);
    conv.height = between(5, 19);
    conv.width = between(5, 19);
    conv.kernel_height = between(1, conv.height < 14 ? conv.height : 14);
    conv.kernel_width = between(1, conv.width < 14 ? conv.width : 14);
    conv.top = between(0, conv.kernel_height - 1);
    conv.bottom = between(0, conv.kernel_height - 1);
    conv.left = between(0, conv.kernel_width - 1);
    conv.right = between(0, conv.kernel_width - 1);
    return conv;
}

/* ---- Assay's answer ---- */

/* The image and the filter are both inputs. */
static assay_status build(const struct convolution *conv, assay_model **model, assay_shape *inferred,
                          assay_error *error) {
    const assay_shape image_shape = {4, {conv->batch, conv->channels, conv->height, conv->width}};
    const assay_shape filter_shape = {4, {conv->channels, conv->channels, conv->kernel_height, conv->kernel_width}};
    const assay_conv_options options = {
        .size = sizeof options, .pad_begin = {conv->top, conv->left}, .pad_end = {conv->bottom, conv->right}};
    assay_network *network;
    assay_status status = assay_network_create(NULL, &network, error);
    if (status != ASSAY_OK)
        return status;
    assay_value *image = assay_network_input(network, "image", ASSAY_FLOAT32, &image_shape);
    assay_value *filter = assay_network_input(network, "filter", ASSAY_FLOAT32, &filter_shape);
    assay_value *result = assay_network_conv(network, "result", image, filter, NULL, &options);
    status = assay_network_finish(network, &result, 1, model, error);
    if (status == ASSAY_OK)
        *inferred = assay_value_describe(result)->shape;
    assay_network_close(network);
    return status;
}

static assay_status compile_and_load(const assay_model *model, assay_model **library, assay_error *error) {
    const assay_model_options trusting = {.size = sizeof trusting, .allow_library = true};
    assay_status status = assay_model_compile(model, LIBRARY, NULL, NULL, error);
    return status == ASSAY_OK ? assay_model_open(LIBRARY, &trusting, library, error) : status;
}

static assay_status start_session(const assay_model *model, const struct trial *trial, assay_session **session,
                                  assay_error *error) {
    const assay_session_options options = {.size = sizeof options, .threads = 1};
    assay_status status = assay_session_create(model, &options, session, error);
    if (status == ASSAY_OK)
        status = assay_session_set_input(*session, 0, trial->image, error);
    return status == ASSAY_OK ? assay_session_set_input(*session, 1, trial->filter, error) : status;
}

static assay_status run(const assay_model *library, struct trial *trial, assay_error *error) {
    assay_session *session;
    assay_status status = start_session(library, trial, &session, error);
    if (status == ASSAY_OK)
        status = assay_session_run(session, error);
    if (status == ASSAY_OK)
        status = assay_session_take_output(session, 0, &trial->result, error);
    assay_session_close(session);
    return status;
}

/* The library has the steps that the runtime would plan. */
static assay_status find_algorithm(const assay_model *model, struct trial *trial, assay_error *error) {
    assay_session *session;
    assay_profile *plan = NULL;
    assay_status status = start_session(model, trial, &session, error);
    if (status == ASSAY_OK)
        status = assay_session_profile(session, 0, &plan, error);
    for (size_t i = 0; plan && i < plan->step_count; i++)
        trial->by_winograd |= strstr(plan->steps[i]->step->kernel, "winograd") != NULL;
    assay_profile_free(plan);
    assay_session_close(session);
    return status;
}

/* The inputs' values lie between -1 and 1. */
static assay_status ask_assay(struct trial *trial, assay_error *error) {
    assay_model *model = NULL, *library = NULL;
    assay_status status = build(&trial->conv, &model, &trial->inferred, error);
    if (status == ASSAY_OK)
        status = assay_model_random_input(model, 0, NULL, random_bits(), &trial->image, error);
    if (status == ASSAY_OK)
        status = assay_model_random_input(model, 1, NULL, random_bits(), &trial->filter, error);
    if (status == ASSAY_OK)
        status = compile_and_load(model, &library, error);
    if (status == ASSAY_OK)
        status = run(library, trial, error);
    if (status == ASSAY_OK)
        status = find_algorithm(model, trial, error);
    assay_model_close(library);
    assay_model_close(model);
    return status;
}

/* ---- The answer of seven loops ---- */

static double at(const assay_tensor *tensor, int a, int b, int c, int d) {
    const int64_t *dims = tensor->shape.dims;
    return ((const float *)tensor->data)[((a * dims[1] + b) * dims[2] + c) * dims[3] + d];
}

struct sum {
    double value, magnitudes;
};

/* The inner three. */
static struct sum sum_products(const struct trial *trial, int n, int out, int y, int x) {
    const struct convolution *conv = &trial->conv;
    struct sum sum = {0, 0};
    for (int in = 0; in < conv->channels; in++)
        for (int ky = 0; ky < conv->kernel_height; ky++)
            for (int kx = 0; kx < conv->kernel_width; kx++) {
                int row = y + ky - conv->top, column = x + kx - conv->left;
                if (row < 0 || row >= conv->height || column < 0 || column >= conv->width)
                    continue;
                double product = at(trial->image, n, in, row, column) * at(trial->filter, out, in, ky, kx);
                sum.value += product;
                sum.magnitudes += fabs(product);
            }
    return sum;
}

/* Honest rounding is in proportion to the products' magnitudes. Winograd's algorithm has more of it, and spreads it
 * over a tile of up to 4x4 results. */
static double allowed_error(const struct trial *trial, struct sum sum, int n, int out, int y, int x) {
    const double roundoff = 0x1p-24;
    if (!trial->by_winograd)
        return 32 * roundoff * sum.magnitudes;
    double largest = 0;
    for (int i = 0; i < 16; i++)
        largest = fmax(largest, sum_products(trial, n, out, y / 4 * 4 + i / 4, x / 4 * 4 + i % 4).magnitudes);
    return 256 * roundoff * largest;
}

/* The outer four. */
static bool elements_agree(const struct trial *trial) {
    const int64_t *dims = trial->result->shape.dims;
    for (int n = 0; n < dims[0]; n++)
        for (int out = 0; out < dims[1]; out++)
            for (int y = 0; y < dims[2]; y++)
                for (int x = 0; x < dims[3]; x++) {
                    struct sum sum = sum_products(trial, n, out, y, x);
                    double actual = at(trial->result, n, out, y, x), allowed = allowed_error(trial, sum, n, out, y, x);
                    if (fabs(actual - sum.value) <= allowed)
                        continue;
                    printf("result[%d][%d][%d][%d] is %.9g, not %.9g within %.2g\n", n, out, y, x, actual, sum.value,
                           allowed);
                    return false;
                }
    return true;
}

static bool shape_agrees(const struct convolution *conv, const assay_shape *shape) {
    int height = conv->top + conv->height + conv->bottom - conv->kernel_height + 1;
    int width = conv->left + conv->width + conv->right - conv->kernel_width + 1;
    const int64_t *dims = shape->dims;
    if (shape->rank == 4 && dims[0] == conv->batch && dims[1] == conv->channels && dims[2] == height &&
        dims[3] == width)
        return true;
    char text[128];
    printf("the result's shape is %s, not %dx%dx%dx%d\n", assay_shape_format(shape, text, sizeof text), conv->batch,
           conv->channels, height, width);
    return false;
}

/* ---- The property ---- */

static enum outcome check(struct convolution conv) {
    struct trial trial = {.conv = conv};
    assay_error error;
    enum outcome outcome = DIFFERS;
    if (ask_assay(&trial, &error) != ASSAY_OK) {
        fprintf(stderr, "conv_property: %s\n", error.message);
        outcome = ERROR;
    } else if (shape_agrees(&conv, &trial.inferred) && shape_agrees(&conv, &trial.result->shape) &&
               elements_agree(&trial)) {
        outcome = AGREES;
    }
    if (outcome != AGREES)
        printf("for N %d, C %d, a %dx%d image, a %dx%d kernel, and pads of %d top, %d bottom, %d left, %d right\n",
               conv.batch, conv.channels, conv.height, conv.width, conv.kernel_height, conv.kernel_width, conv.top,
               conv.bottom, conv.left, conv.right);

    assay_tensor_free(trial.image);
    assay_tensor_free(trial.filter);
    assay_tensor_free(trial.result);
    return outcome;
}

static enum outcome check_all(uint64_t random_cases) {
    enum outcome outcome = AGREES;
    for (uint64_t i = 0; i < random_cases && outcome == AGREES; i++)
        outcome = check(random_convolution());
    for (int pads = 0; pads < 81 && outcome == AGREES; pads++)
        outcome = check((struct convolution){2, 4, 5, 5, 3, 3, pads / 27, pads / 9 % 3, pads / 3 % 3, pads % 3});
    return outcome;
}

static bool parse(const char *word, uint64_t *number) {
    char *end;
    *number = strtoull(word, &end, 10);
    return *word >= '0' && *word <= '9' && *end == '\0';
}

int main(int argc, char **argv) {
    uint64_t random_cases = 20, seed = 0;
    if (argc > 3 || (argc > 1 && !parse(argv[1], &random_cases)) || (argc > 2 && !parse(argv[2], &seed))) {
        fputs("usage: conv_property [RANDOM_CASES [SEED]]\n", stderr);
        return ERROR;
    }
    const char *temporary = getenv("TMPDIR");
    char folder[] = "conv_property-XXXXXX";
    if (chdir(temporary && *temporary ? temporary : "/tmp") != 0 || !mkdtemp(folder) || chdir(folder) != 0) {
        perror("conv_property: cannot make a temporary folder");
        return ERROR;
    }

    random_state = seed;
    enum outcome outcome = check_all(random_cases);
    if (outcome == AGREES)
        printf("%" PRIu64 " random convolutions and 81 paddings agree\n", random_cases);
    else
        printf("with seed %" PRIu64 "\n", seed);

    remove(LIBRARY);
    remove(HEADER);
    if (chdir("..") == 0)
        rmdir(folder);
    return (int)outcome;
}
