#include "flags.h"

#include "backends.h"
#include "table.h"

#include <string.h>

#define FIELD(member) offsetof(struct settings, member)

static const struct flag COMMAND_FLAGS[] = {
    {"--output-dir", "-o", "DIR", RUN, parse_string, FIELD(output_folder), "write DIR/output_N.npy"},
    {"--output", NULL, "NAME", RUN | VERIFY, parse_repeated, FIELD(outputs),
     "compute this tensor, inner or not, in place of the outputs; repeatable"},
    {"--top", NULL, "K", RUN, parse_count, FIELD(top), "list the K largest values of each output"},
    {"--labels", NULL, "FILE", RUN, parse_string, FIELD(labels), "the names of the classes, one a line"},
    {"--against", NULL, "X", VERIFY, parse_string, FIELD(against),
     "a back end (default: reference), litert, onnxruntime, openvino, exec:COMMAND, a model, x.so or a folder"},
    {"--atol", NULL, "A", VERIFY, parse_tolerance, FIELD(atol), "use a fixed rule: A + R * |expected| is allowed"},
    {"--rtol", NULL, "R", VERIFY, parse_tolerance, FIELD(rtol), "likewise; the one not given is 0"},
    {"--cumulative", NULL, NULL, VERIFY, parse_switch, FIELD(cumulative), "let errors add up from the model's inputs"},
    {"--reduce", NULL, "DIR", VERIFY, parse_folder, FIELD(reduce),
     "write the smallest model, inputs and expected outputs that show each fault"},
    {"--data", NULL, "[NAME=]PATH", VERIFY, parse_repeated, FIELD(data),
     "many samples in place of -i: a folder of pictures or arrays, or a stacked array; repeatable"},
    {"--samples", NULL, "N", VERIFY, parse_count, FIELD(sample_limit), "use only so many of them, evenly spread"},
    {"--runs", NULL, "N", BENCH, parse_count, FIELD(runs), "timed runs; default: about a second's worth"},
    {"--warmup", NULL, "N", BENCH, parse_count, FIELD(warmup), "untimed runs before them; default: 0.2 s worth"},
    {"--profile", NULL, NULL, BENCH, parse_switch, FIELD(profile), "also time every step"},
    {"--graph", NULL, NULL, INSPECT, parse_switch, FIELD(graph), "also print the graph in Assay's operators"},
    {"--plan", NULL, NULL, INSPECT, parse_switch, FIELD(plan), "also print the steps that the back end would run"},
    {"--dot", NULL, NULL, INSPECT, parse_switch, FIELD(dot), "print only the graph, for Graphviz"},
    {"--optimize", NULL, NULL, CONVERT, parse_switch, FIELD(optimize),
     "fold constants and batch norm, and drop what changes nothing"},
    {"--output-file", "-o", "OUT", COMPILE, parse_string, FIELD(destination), "x.so, x.a, or a folder for the C"},
    {"--name", NULL, "NAME", COMPILE, parse_string, FIELD(name), "starts every symbol, as in NAME_run; default: model"},
    {"--target", NULL, "T", COMPILE, parse_string, FIELD(target),
     "host (the default), portable, avx2, avx512, vnni, aarch64, sdot or cortex-m"},
    {"--threads", NULL, "N", COMPILE, parse_count, FIELD(threads), "that the compiled model runs on; default: 1"},
    {0},
};

static const struct flag PROBE_FLAGS[] = {
    {"--ops", NULL, "A,B", PROBE, parse_string, FIELD(operators), "only these operators and patterns; default: all"},
    {"--cases", NULL, "N", PROBE, parse_count, FIELD(cases), "default: 2000, or 20 with a compiler or a runner"},
    {"--seed", NULL, "N", PROBE, parse_seed, FIELD(seed), "of the cases; default: 0"},
    {"--first", NULL, "N", PROBE, parse_seed, FIELD(first_case), "the number of the first case; default: 0"},
    {"--threads", NULL, "N", PROBE, parse_count, FIELD(threads), "default: from 1 to 5, by the case"},
    {"--compiled", NULL, NULL, PROBE, parse_switch, FIELD(compiled),
     "also hold a compiled library to the runtime's bits"},
    {"--against", NULL, "X", PROBE, parse_string, FIELD(against),
     "also compare with litert, onnxruntime, openvino or exec:COMMAND"},
    {"--output-dir", "-o", "DIR", PROBE, parse_string, FIELD(output_folder),
     "for the shrunk cases; default: probe-faults"},
    {0},
};

static const struct flag TRAIN_FLAGS[] = {
    {"--data", NULL, "[NAME=]FILE", TRAIN, parse_repeated, FIELD(train.data),
     "IDX, .npy, .npz, raw values, or a folder of class folders; repeatable"},
    {"--labels", NULL, "FILE", TRAIN, parse_string, FIELD(labels), "a class number or a target for each sample"},
    {"--output-file", "-o", "OUT", TRAIN, parse_string, FIELD(destination), ".onnx, .tflite or .circle"},
    {"--epochs", NULL, "N", TRAIN, parse_count, FIELD(train.epochs), "passes over the data; default: 10"},
    {"--steps", NULL, "N", TRAIN, parse_count, FIELD(train.steps), "so many batches instead"},
    {"--batch", NULL, "N", TRAIN, parse_count, FIELD(train.options.batch_size),
     "samples in a step, for each rank; default: 32"},
    {"--loss", NULL, "NAME", TRAIN, parse_loss, FIELD(train.options.loss),
     "cross-entropy (the default) or squared-error"},
    {"--redraw", NULL, NULL, TRAIN, parse_switch, FIELD(train.options.redraw), "start from new random weights"},
    {"--freeze", NULL, "NAME", TRAIN, parse_repeated, FIELD(train.frozen),
     "keep this weight, or this node's; * matches anything; repeatable"},
    {"--seed", NULL, "N", TRAIN, parse_seed, FIELD(seed), "of shuffling, dropout and new weights; default: 0"},
    {"--no-shuffle", NULL, NULL, TRAIN, parse_switch, FIELD(train.in_order), "take the samples in their order"},
    {"--validation-data", NULL, "[NAME=]FILE", TRAIN, parse_repeated, FIELD(train.validation_data),
     "samples to score after each epoch"},
    {"--validation-labels", NULL, "FILE", TRAIN, parse_string, FIELD(train.validation_labels), "their labels"},
    {"--validation-share", NULL, "S", TRAIN, parse_share, FIELD(train.validation_share),
     "hold out this share of --data instead, such as 0.1"},
    {"--verify", NULL, NULL, TRAIN, parse_switch, FIELD(train.verify), "first hold one step against the reference"},
    {0},
};

static const struct flag OPTIMIZER_FLAGS[] = {
    {"--optimizer", NULL, "adamw|sgd", TRAIN, parse_optimizer, FIELD(train.sgd), "default: adamw"},
    {"--learning-rate", NULL, "R", TRAIN, parse_positive, FIELD(train.options.learning_rate),
     "default: 0.001 for AdamW, 0.01 for SGD"},
    {"--schedule", NULL, "cosine|constant", TRAIN, parse_schedule, FIELD(train.constant_rate),
     "default: cosine, from that rate down to 0"},
    {"--weight-decay", NULL, "D", TRAIN, parse_amount, FIELD(train.options.weight_decay), "AdamW; default: 0"},
    {"--beta1", NULL, "B", TRAIN, parse_share, FIELD(train.options.beta1), "AdamW; default: 0.9"},
    {"--beta2", NULL, "B", TRAIN, parse_share, FIELD(train.options.beta2), "AdamW; default: 0.999"},
    {"--epsilon", NULL, "E", TRAIN, parse_positive, FIELD(train.options.epsilon), "AdamW; default: 1e-8"},
    {"--momentum", NULL, "M", TRAIN, parse_amount, FIELD(train.options.momentum), "SGD; default: 0"},
    {"--l1", NULL, "D", TRAIN, parse_amount, FIELD(train.options.l1), "SGD's L1 decay; default: 0"},
    {"--l2", NULL, "D", TRAIN, parse_amount, FIELD(train.options.l2), "SGD's L2 decay; default: 0"},
    {"--glow-formula", NULL, NULL, TRAIN, parse_switch, FIELD(train.options.glow_formula),
     "scale the decays and the squared error as Glow does"},
    {0},
};

static const struct flag CHECKPOINT_FLAGS[] = {
    {"--checkpoint-dir", NULL, "DIR", TRAIN, parse_string, FIELD(train.checkpoint_folder), "default: OUT's folder"},
    {"--checkpoint-every", NULL, "SECONDS", TRAIN, parse_tolerance, FIELD(train.checkpoint_seconds), "default: 60"},
    {"--restart", NULL, NULL, TRAIN, parse_switch, FIELD(train.restart),
     "start afresh, even if this run has a checkpoint"},
    {"--resume", NULL, "FILE", TRAIN, parse_string, FIELD(train.resume),
     "go on from this checkpoint, even of other data or another rate"},
    {0},
};

static const struct flag QUANTIZE_FLAGS[] = {
    {"--data", NULL, "[NAME=]PATH", QUANTIZE, parse_repeated, FIELD(data),
     "a folder of pictures or arrays, or samples stacked in .npy, .npz or IDX; repeatable"},
    {"--samples", NULL, "N", QUANTIZE, parse_count, FIELD(sample_limit), "use only so many, evenly spread"},
    {"--output-file", "-o", "OUT", QUANTIZE, parse_string, FIELD(destination),
     ".tflite, .circle, or for an ONNX or Caffe2 model .onnx"},
    {"--calibration", NULL, "METHOD", QUANTIZE, parse_calibration, FIELD(quantize.options.calibration),
     "minmax (the default), percentile or kl"},
    {"--percentile", NULL, "P", QUANTIZE, parse_positive, FIELD(quantize.options.percentile), "default: 99.999"},
    {"--keep-float", NULL, "NAMES", QUANTIZE, parse_repeated, FIELD(quantize.keep_float),
     "nodes or operators, with commas between; * matches anything; repeatable"},
    {"--integer-io", NULL, NULL, QUANTIZE, parse_switch, FIELD(quantize.options.integer_io),
     "int8 inputs and outputs, as for a microcontroller; TFLite and Circle only"},
    {"--budget", NULL, "ERROR", QUANTIZE, parse_budget, FIELD(quantize.options.budget),
     "such as 2% or 0.02: keep the fewest layers in float that hold the outputs to it"},
    {"--no-ranking", NULL, NULL, QUANTIZE, parse_switch, FIELD(quantize.skips_ranking),
     "save the time that it takes to rank the layers"},
    {"--against", NULL, "QUANTISED", QUANTIZE, parse_string, FIELD(against),
     "write nothing, but rank the layers of what another tool made of MODEL"},
    {0},
};

static const struct flag SHARED_FLAGS[] = {
    {"--input", "-i", "[NAME=]FILE", WITH_INPUTS, parse_repeated, FIELD(inputs),
     ".npy, .npz, .pb, raw bytes or a picture; repeatable; default: random"},
    {"--shape", NULL, "[NAME=]1x3x64x64", WITH_MODEL, parse_repeated, FIELD(shapes),
     "settle an input's open dimensions; repeatable"},
    {"--seed", NULL, "N", WITH_INPUTS, parse_seed, FIELD(seed), "of random inputs; default: 0"},
    {"--backend", NULL, "NAME", COMPUTING | PROBE, parse_string, FIELD(backend),
     "cpu (the default), reference or opencl"},
    {"--device", NULL, "WHICH", COMPUTING | PROBE, parse_string, FIELD(device),
     "for opencl: a number or a part of a name from `assay devices`; default: the best"},
    {"--threads", NULL, "N", COMPUTING, parse_count, FIELD(threads), "default: one for each available processor"},
    {"--timeout", NULL, "SECONDS", COMPUTING | PROBE, parse_positive, FIELD(timeout),
     "for each run; default: none, but 600 for another runtime"},
    {"--max-memory", NULL, "SIZE", WITH_MODEL, parse_size, FIELD(max_memory),
     "that a model and its runs may allocate, such as 512M or 2G; default: no limit"},
    {"--rounding", NULL, "RULE", WITH_INPUTS | COMPILE, parse_rounding, FIELD(rounding),
     "of integers in TFLite: double (the default), litert, single, float or double-up"},
    {"--signature", NULL, "KEY", WITH_MODEL, parse_string, FIELD(signature),
     "of a TFLite or Circle model; default: its first subgraph"},
    {"--init-net", NULL, "FILE", WITH_MODEL, parse_string, FIELD(init_net),
     "the weights of a Caffe2 net; default: the init net beside it"},
    {"--json", NULL, "FILE", EVERY_COMMAND, parse_string, FIELD(json),
     "also write the results as JSON; - prints the JSON alone"},
    {"--html", NULL, "FILE", VERIFY, parse_string, FIELD(html), "also draw the results on one self-contained page"},
    {"--help", "-h", NULL, EVERY_COMMAND, parse_switch, FIELD(help), "print this"},
    {0},
};

static const struct flag PICTURE_FLAGS[] = {
    {"--imagenet", NULL, NULL, COMPUTING, parse_switch, FIELD(imagenet),
     "range 0,1 with ImageNet's mean and deviation"},
    {"--range", NULL, "LOW,HIGH", COMPUTING, parse_range, FIELD(image),
     "black and white; default: 0,1 for floats, 0,255 for uint8"},
    {"--mean", NULL, "M[,M,M]", COMPUTING, parse_channel_values, FIELD(image.mean),
     "subtracted after scaling to the range"},
    {"--std", NULL, "S[,S,S]", COMPUTING, parse_channel_values, FIELD(image.deviation), "and then divided by"},
    {"--pixel-mean", NULL, "M[,M,M]", COMPUTING, parse_channel_values, FIELD(image.pixel_mean),
     "subtracted from samples of 0 to 255, before scaling to the range"},
    {"--pixel-std", NULL, "S[,S,S]", COMPUTING, parse_channel_values, FIELD(image.pixel_deviation),
     "and then divided by"},
    {"--channel-order", NULL, "rgb|bgr", COMPUTING, parse_channel_order, FIELD(image.bgr), "default: rgb"},
    {"--layout", NULL, "nchw|nhwc", COMPUTING, parse_layout, FIELD(image.layout),
     "default: what the input's shape suggests"},
    {"--resize", NULL, "N", COMPUTING, parse_count, FIELD(image.shorter_side),
     "the shorter side before the centre crop; default: just large enough"},
    {"--stretch", NULL, NULL, COMPUTING, parse_switch, FIELD(image.stretch),
     "scale both sides to the input's, and crop nothing"},
    {"--filter", NULL, "bilinear|bicubic", COMPUTING, parse_filter, FIELD(image.filter), "default: bilinear"},
    {0},
};

const struct flag_group FLAG_GROUPS[] = {{"Flags", COMMAND_FLAGS},
                                         {"Flags", PROBE_FLAGS},
                                         {"Flags", TRAIN_FLAGS},
                                         {"Flags", QUANTIZE_FLAGS},
                                         {"Optimiser", OPTIMIZER_FLAGS},
                                         {"Checkpoints", CHECKPOINT_FLAGS},
                                         {"Shared flags", SHARED_FLAGS},
                                         {"Pictures (PNG, JPEG, PPM)", PICTURE_FLAGS},
                                         {0}};

static const struct flag *find_flag(const struct command *command, const char *name, struct settings *settings) {
    struct suggestion suggestion = {.typed = name};
    const char *see_help = text("; see `assay %s --help`", command->name);
    bool exists = false;
    for (const struct flag_group *group = FLAG_GROUPS; group->title; group++) {
        for (const struct flag *flag = group->flags; flag->name; flag++) {
            bool applies = flag->commands & command->bit;
            if (strcmp(name, flag->name) != 0 && !(flag->short_name && strcmp(name, flag->short_name) == 0)) {
                if (applies)
                    suggestion_offer(&suggestion, flag->name);
                continue;
            }
            exists = true;
            if (!applies)
                continue;
            if (group->flags == PICTURE_FLAGS)
                settings->image_flag = flag->name;
            return flag;
        }
    }
    if (command->bit == COMPILE && (strcmp(name, "--backend") == 0 || strcmp(name, "--device") == 0))
        quit(EXIT_BAD_INPUT, "%s does not apply to `assay compile`, which writes code for CPUs alone; see --target",
             name);
    if (exists)
        quit(EXIT_BAD_INPUT, "%s does not apply to `assay %s`%s", name, command->name, see_help);
    quit(EXIT_BAD_INPUT, "unknown flag %s%s", name, suggestion_string(&suggestion, see_help));
}

/* Returns how many arguments the flag took. */
static size_t parse_flag(const struct command *command, char **arguments, struct settings *settings) {
    const char *equals = strchr(arguments[0], '='), *value = equals ? equals + 1 : NULL;
    const char *name = text("%.*s", (int)strcspn(arguments[0], "="), arguments[0]);
    const struct flag *flag = find_flag(command, name, settings);
    bool takes_next = flag->value_name && !equals;
    if (takes_next) {
        value = arguments[1];
        if (!value || strncmp(value, "--", 2) == 0)
            quit(EXIT_BAD_INPUT, "%s needs a value: %s %s", name, name, flag->value_name);
    }
    flag->parse(name, value, (char *)settings + flag->offset);
    return takes_next ? 2 : 1;
}

static void apply_imagenet_preset(assay_image_options *image) {
    static const float mean[] = {0.485f, 0.456f, 0.406f}, deviation[] = {0.229f, 0.224f, 0.225f};
    if (image->mean.count || image->deviation.count || image->pixel_mean.count || image->pixel_deviation.count)
        quit(EXIT_BAD_INPUT, "--imagenet sets the mean and the deviation, so they cannot be given as well");
    if (image->low != 0 || (image->high != 0 && image->high != 1))
        quit(EXIT_BAD_INPUT, "--imagenet sets the range to 0,1, so no other can be given");
    image->high = 1;
    image->mean.count = image->deviation.count = COUNT_OF(mean);
    for (size_t c = 0; c < COUNT_OF(mean); c++) {
        size_t colour = image->bgr ? 2 - c : c;
        image->mean.values[c] = mean[colour];
        image->deviation.values[c] = deviation[colour];
    }
}

static const char *operands(const struct command *command) {
    return command->bit == CONVERT ? "MODEL OUT" : "MODEL";
}

static void take_operand(const struct command *command, const char *word, struct settings *settings) {
    if (!(command->bit & WITH_MODEL))
        quit(EXIT_BAD_INPUT, "\"%s\" is no flag: `assay %s` %s", word, command->name,
             command->bit == PROBE ? "makes its own models" : "takes no model");
    if (!settings->model)
        settings->model = word;
    else if (command->bit != CONVERT)
        quit(EXIT_BAD_INPUT, "\"%s\" follows the model \"%s\"; %s before it", word, settings->model,
             command->bit & (TRAIN | QUANTIZE) ? "a file needs its flag" : "an input needs -i");
    else if (!settings->destination)
        settings->destination = word;
    else
        quit(EXIT_BAD_INPUT, "\"%s\" is one file too many: assay %s %s", word, command->name, operands(command));
}

struct settings parse_arguments(const struct command *command, char **arguments) {
    struct settings settings = {.image.size = sizeof settings.image};
    bool flags_ended = false;
    while (*arguments) {
        if (flags_ended || **arguments != '-') {
            take_operand(command, *arguments++, &settings);
        } else if (strcmp(*arguments, "--") == 0) {
            flags_ended = true;
            arguments++;
        } else {
            arguments += parse_flag(command, arguments, &settings);
        }
    }
    if (!settings.help && command->bit & WITH_MODEL &&
        (!settings.model || (command->bit == CONVERT && !settings.destination)))
        quit(EXIT_BAD_INPUT, "no %s was given: assay %s %s; see `assay %s --help`",
             settings.model ? "file to write" : "model", command->name, operands(command), command->name);
    if (settings.device && !settings.help && !takes_device(settings.backend) && !takes_device(settings.against))
        quit(EXIT_BAD_INPUT, "--device needs --backend opencl");
    if (settings.imagenet)
        apply_imagenet_preset(&settings.image);
    return settings;
}

const char *command_usage(const struct command *command) {
    return text("assay %s%s [FLAGS]", command->name, command->bit & WITH_MODEL ? text(" %s", operands(command)) : "");
}

void print_command_help(const struct command *command) {
    say(BOLD, "Usage:");
    say_line(" %s", command_usage(command));
    end_line();
    say_block(command->description);
    say_heading("Examples");
    say_block(command->examples);
    for (const struct flag_group *group = FLAG_GROUPS; group->title; group++) {
        struct table table = {.alignment = "ll"};
        bool applies = false;
        for (const struct flag *flag = group->flags; flag->name; flag++) {
            if (!(flag->commands & command->bit))
                continue;
            applies = true;
            table_cell(&table, PLAIN,
                       text("%s%s%s", flag->short_name ? text("%s, ", flag->short_name) : "", flag->name,
                            flag->value_name ? text(" %s", flag->value_name) : ""));
            table_cell(&table, PLAIN, flag->help);
        }
        if (!applies)
            continue;
        say_heading("%s", group->title);
        table_print(&table);
    }
}
