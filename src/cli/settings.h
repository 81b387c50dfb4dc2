/* What the command line asks for. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include <assay/assay.h>

/* The values of a flag that may be repeated. */
struct words {
    const char **items;
    size_t count;
};

struct optional_real {
    bool given;
    double value;
};

struct optional_rounding {
    bool given;
    assay_rounding value;
};

struct train_settings {
    struct words data, validation_data, frozen;
    const char *validation_labels;
    double validation_share;
    size_t epochs, steps;
    assay_train_options options; /* those that a flag gives directly */
    bool sgd, constant_rate, in_order, verify;

    const char *checkpoint_folder, *resume;
    struct optional_real checkpoint_seconds;
    bool restart;
};

struct quantize_settings {
    struct words keep_float;
    bool skips_ranking;
    assay_quantize_options options; /* those that a flag gives directly */
};

/* Zero stands for a flag that was not given. */
struct settings {
    const char *model;
    const char *backend, *device, *json, *html;
    size_t threads, max_memory;
    double timeout;
    struct optional_rounding rounding;
    const char *signature;
    const char *init_net;

    struct words inputs, shapes;
    struct words data;
    size_t sample_limit;
    uint64_t seed;
    assay_image_options image;
    const char *image_flag; /* one of those given, to warn with if no picture is */

    const char *output_folder, *labels;
    struct words outputs;
    size_t top;

    const char *against;
    struct optional_real atol, rtol;
    const char *reduce;

    size_t runs, warmup;

    const char *operators;
    size_t cases;
    uint64_t first_case;
    bool compiled;

    const char *destination;
    const char *name, *target;
    struct train_settings train;
    struct quantize_settings quantize;

    bool help, imagenet, cumulative, profile, graph, plan, dot, optimize;
};

#endif
