/* Trains two networks to read handwritten digits, by the recipe of Glow's MNIST example. Part one builds its network
 * in code. Part two loads a Caffe2 LeNet and draws its weights anew.
 *
 *     scripts/download-mnist.sh mnist
 *     mnist [--backend NAME] [--threads N] [--verbose] MNIST_FOLDER [LENET_FOLDER]
 *
 * --verbose prints the loss of every batch. Exits 0, or 2 on an error. */
#include <assay/assay.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10 };
enum { BATCH = 8, ROUNDS = 60, BATCHES_PER_ROUND = 30 };
enum { FIRST_CHECKED = 240, CHECKED = 80, GLOW_PASS_MARK = 74 };

static struct {
    const char *backend, *mnist_folder, *lenet_folder;
    size_t threads;
    bool verbose;
} settings;

static assay_error error;

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "mnist: %s\n", message);
    exit(2);
}

static void check(assay_status status) {
    if (status != ASSAY_OK)
        fail(error.message);
}

/* ---- The network of part one ---- */

static assay_model *build_network(int64_t batch) {
    const assay_conv_options conv = {
        .size = sizeof conv, .layout = ASSAY_CHANNELS_LAST, .kernel = {5, 5}, .pad_begin = {2, 2}, .pad_end = {2, 2}};
    const assay_pool_options pool = {
        .size = sizeof pool, .layout = ASSAY_CHANNELS_LAST, .kernel = {3, 3}, .stride = {3, 3}};
    assay_network *net;
    assay_model *model;
    check(assay_network_create(NULL, &net, &error));
    assay_value *x = assay_network_input(net, "image", ASSAY_FLOAT32, &(assay_shape){4, {batch, SIDE, SIDE, 1}});
    x = assay_network_conv_layer(net, "conv1", x, 16, &conv);
    x = assay_network_unary(net, "relu1", ASSAY_UNARY_RELU, x);
    x = assay_network_pool(net, "pool1", ASSAY_POOL_MAX, x, &pool);
    x = assay_network_conv_layer(net, "conv2", x, 16, &conv);
    x = assay_network_unary(net, "relu2", ASSAY_UNARY_RELU, x);
    x = assay_network_pool(net, "pool2", ASSAY_POOL_MAX, x, &pool);
    x = assay_network_dense_layer(net, "fc", x, CLASSES, NULL);
    x = assay_network_softmax(net, "probabilities", x, -1);
    check(assay_network_finish(net, &x, 1, &model, &error));
    assay_network_close(net);
    return model;
}

/* ---- The digits ---- */

struct digits {
    assay_tensor *images, *labels; /* of bytes */
    size_t count;
};

static assay_tensor *read_file(const char *set, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", settings.mnist_folder, set, name);
    assay_tensor *tensor;
    check(assay_tensor_read(path, NULL, &tensor, &error));
    return tensor;
}

static struct digits read_digits(const char *set) {
    struct digits digits = {.images = read_file(set, "images-idx3"), .labels = read_file(set, "labels-idx1")};
    digits.count = assay_tensor_count(digits.labels);
    if (digits.images->dtype != ASSAY_UINT8 || assay_tensor_count(digits.images) != digits.count * PIXELS ||
        digits.count < FIRST_CHECKED + CHECKED)
        fail("these are not MNIST's files");
    return digits;
}

static void free_digits(const struct digits *digits) {
    assay_tensor_free(digits->images);
    assay_tensor_free(digits->labels);
}

static void get_pixels(const struct digits *digits, size_t sample, float pixels[PIXELS]) {
    const uint8_t *bytes = (const uint8_t *)digits->images->data + sample * PIXELS;
    for (size_t i = 0; i < PIXELS; i++)
        pixels[i] = (float)bytes[i] / 256;
}

static int get_label(const struct digits *digits, size_t sample) {
    return (int)assay_tensor_get(digits->labels, sample);
}

/* With a single channel, the layouts differ in shape alone. */
static assay_shape shape_of_images(size_t count, assay_layout layout) {
    return layout == ASSAY_CHANNELS_LAST ? (assay_shape){4, {(int64_t)count, SIDE, SIDE, 1}}
                                         : (assay_shape){4, {(int64_t)count, 1, SIDE, SIDE}};
}

/* Glow's characters, as far as pixels below 1 reach. */
static void draw_digit(const struct digits *digits, size_t sample) {
    float pixels[PIXELS];
    get_pixels(digits, sample, pixels);
    for (size_t i = 0; i < PIXELS; i++) {
        float pixel = pixels[i];
        putchar(" .,:o"[(pixel > 0.2) + (pixel > 0.4) + (pixel > 0.6) + (pixel > 0.8)]);
        if (i % SIDE == SIDE - 1)
            putchar('\n');
    }
}

/* ---- Training ---- */

static assay_status read_sample(void *digits, size_t input, size_t sample, void *pixels, assay_error *failure) {
    (void)input;
    (void)failure;
    get_pixels(digits, sample, pixels);
    return ASSAY_OK;
}

static assay_trainer *train(const assay_model *model, bool redraw, struct digits *digits, assay_layout layout) {
    const assay_train_options options = {.size = sizeof options,
                                         .backend = settings.backend,
                                         .threads = settings.threads,
                                         .batch_size = BATCH,
                                         .learning_rate = 0.001,
                                         .momentum = 0.9,
                                         .l2 = 0.001,
                                         .glow_formula = true,
                                         .redraw = redraw};
    const assay_tensor images = {ASSAY_FLOAT32, shape_of_images(digits->count, layout), NULL};
    const assay_dataset data = {.size = sizeof data,
                                .inputs = &images,
                                .input_count = 1,
                                .labels = digits->labels,
                                .read = read_sample,
                                .user = digits};
    assay_trainer *trainer;
    check(assay_trainer_create(model, &options, &trainer, &error));
    size_t steps = settings.verbose ? 1 : BATCHES_PER_ROUND;
    for (size_t done = steps; done <= (size_t)ROUNDS * BATCHES_PER_ROUND; done += steps) {
        assay_score score = {.size = sizeof score};
        check(assay_trainer_run(trainer, &data, steps, &score, &error));
        printf("batch %4zu: loss %.6f, accuracy %5.1f%%\n", done, score.loss, 100 * score.accuracy);
    }
    return trainer;
}

/* ---- Scoring ---- */

/* Guesses up to CHECKED digits from `first` on, and returns how many are right. */
static size_t guess(assay_session *session, const struct digits *digits, assay_layout layout, size_t first,
                    int guesses[CHECKED]) {
    static float pixels[CHECKED][PIXELS];
    size_t count = digits->count - first < CHECKED ? digits->count - first : CHECKED, right = 0;
    for (size_t i = 0; i < count; i++)
        get_pixels(digits, first + i, pixels[i]);
    const assay_tensor images = {ASSAY_FLOAT32, shape_of_images(count, layout), pixels};
    check(assay_session_set_input(session, 0, &images, &error));
    check(assay_session_run(session, &error));
    const assay_tensor *output = assay_session_output(session, 0);
    if (output->dtype != ASSAY_FLOAT32 || assay_tensor_count(output) != count * CLASSES)
        fail("the model does not give ten scores for each digit");
    for (size_t i = 0; i < count; i++) {
        const float *scores = (const float *)output->data + i * CLASSES;
        guesses[i] = 0;
        for (int digit = 1; digit < CLASSES; digit++)
            if (scores[digit] > scores[guesses[i]])
                guesses[i] = digit;
        right += guesses[i] == get_label(digits, first + i);
    }
    return right;
}

static void score(const assay_model *model, const struct digits *training, const struct digits *test,
                  assay_layout layout) {
    const assay_session_options options = {
        .size = sizeof options, .backend = settings.backend, .threads = settings.threads};
    assay_session *session;
    check(assay_session_create(model, &options, &session, &error));

    int guesses[CHECKED] = {0};
    size_t right = guess(session, training, layout, FIRST_CHECKED, guesses);
    for (size_t i = 0; i < BATCH; i++) {
        draw_digit(training, FIRST_CHECKED + i);
        printf("expected %d, guessed %d\n", get_label(training, FIRST_CHECKED + i), guesses[i]);
    }
    printf("samples %d to %d: %zu of %d right; Glow's check, which asks for %d, %s\n", FIRST_CHECKED,
           FIRST_CHECKED + CHECKED - 1, right, CHECKED, GLOW_PASS_MARK, right >= GLOW_PASS_MARK ? "passes" : "fails");

    right = 0;
    for (size_t first = 0; first < test->count; first += CHECKED)
        right += guess(session, test, layout, first, guesses);
    printf("test set: %zu of %zu right (%.2f%%)\n", right, test->count, 100 * (double)right / (double)test->count);
    assay_session_close(session);
}

/* ---- The two parts ---- */

static void build_and_train(struct digits *training, const struct digits *test) {
    puts("Part one: a network built in code");
    assay_model *model = build_network(BATCH);
    assay_trainer *trainer = train(model, false, training, ASSAY_CHANNELS_LAST);

    /* The weights go by name into a second network, which takes any number of digits. */
    assay_model *inference = build_network(ASSAY_OPEN), *frozen;
    check(assay_trainer_freeze(trainer, inference, &frozen, &error));
    assay_model_close(inference);
    assay_trainer_close(trainer);
    assay_model_close(model);

    score(frozen, training, test, ASSAY_CHANNELS_LAST);
    assay_model_close(frozen);
}

static void load_and_train(struct digits *training, const struct digits *test) {
    puts("Part two: LeNet, loaded and drawn anew");
    assay_model *model, *frozen;
    check(assay_model_open(settings.lenet_folder, NULL, &model, &error));
    assay_trainer *trainer = train(model, true, training, ASSAY_CHANNELS_FIRST);
    check(assay_trainer_freeze(trainer, NULL, &frozen, &error));
    assay_trainer_close(trainer);
    assay_model_close(model);

    score(frozen, training, test, ASSAY_CHANNELS_FIRST);
    assay_model_close(frozen);
}

static bool read_arguments(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (strcmp(word, "--verbose") == 0) {
            settings.verbose = true;
        } else if (strcmp(word, "--backend") == 0 && i + 1 < argc) {
            settings.backend = argv[++i];
        } else if (strcmp(word, "--threads") == 0 && i + 1 < argc) {
            char *end;
            settings.threads = strtoul(argv[++i], &end, 10);
            if (*end || settings.threads == 0)
                return false;
        } else if (word[0] == '-' || settings.lenet_folder) {
            return false;
        } else if (settings.mnist_folder) {
            settings.lenet_folder = word;
        } else {
            settings.mnist_folder = word;
        }
    }
    return settings.mnist_folder != NULL;
}

int main(int argc, char **argv) {
    if (!read_arguments(argc, argv)) {
        fputs("usage: mnist [--backend NAME] [--threads N] [--verbose] MNIST_FOLDER [LENET_FOLDER]\n", stderr);
        return 2;
    }
    struct digits training = read_digits("train"), test = read_digits("t10k");
    build_and_train(&training, &test);
    if (settings.lenet_folder)
        load_and_train(&training, &test);
    else
        puts("Part two needs a folder with a Caffe2 LeNet: predict_net.pb and init_net.pb");
    free_digits(&training);
    free_digits(&test);
    return 0;
}
