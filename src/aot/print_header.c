/* The header of a compiled model. */
#include "aot/generator.h"

#include <inttypes.h>

const char *c_type_of(assay_dtype dtype) {
    static const char *const SIGNED[] = {[1] = "int8_t", [2] = "int16_t", [4] = "int32_t", [8] = "int64_t"};
    static const char *const UNSIGNED[] = {[1] = "uint8_t", [2] = "uint16_t", [4] = "uint32_t", [8] = "uint64_t"};
    const struct dtype_traits *traits = dtype_traits(dtype);
    if (dtype == ASSAY_FLOAT32 || dtype == ASSAY_FLOAT64)
        return dtype == ASSAY_FLOAT32 ? "float" : "double";
    return (traits->kind == KIND_SIGNED && traits->bits >= 8 ? SIGNED : UNSIGNED)[traits->size];
}

void print_parameters(const struct generation_request *request, bool declares, struct text *text) {
    for (size_t i = 0; i < request->model->input_count; i++) {
        if (declares)
            text_print(text, "const %s *", c_type_of(request->inputs[i].dtype));
        text_print(text, "input_%zu, ", i);
    }
    for (size_t i = 0; i < request->model->output_count; i++) {
        if (declares)
            text_print(text, "%s *", c_type_of(request->schedule->outputs[i].dtype));
        text_print(text, "output_%zu, ", i);
    }
}

static void print_quantization(struct text *text, const char *macro, const struct quantization *quantization) {
    bool is_list = quantization->count > 1;
    if (is_list)
        text_print(text, "#define %s_QUANTIZED_AXIS (%" PRId32 ")\n", macro, quantization->axis);
    text_print(text, "#define %s_SCALE%s", macro, is_list ? "S {" : " (");
    for (size_t i = 0; i < quantization->count; i++) {
        text_print(text, i ? ", " : "");
        text_print_real(text, quantization->scales[i], true);
    }
    text_print(text, "%s\n#define %s_ZERO_POINT%s", is_list ? "}" : ")", macro, is_list ? "S {" : " (");
    for (size_t i = 0; i < quantization->count; i++) {
        text_print(text, i ? ", " : "");
        text_print_integer(text, quantization->zero_points[i]);
    }
    text_print(text, is_list ? "}\n" : ")\n");
}

static void print_port(struct text *text, const char *macro, const char *name, const struct type *type) {
    text->out_of_memory |= !macro;
    if (!macro)
        return;
    text_print(text, "\n#define %s_NAME ", macro);
    text_print_string(text, name);
    text_print(text, "\n#define %s_TYPE %s\n#define %s_DTYPE \"%s\"\n", macro, c_type_of(type->dtype), macro,
               assay_dtype_name(type->dtype));
    text_print(text, "#define %s_RANK %" PRId32 "\n#define %s_SHAPE {", macro, type->shape.rank, macro);
    for (int i = 0; i < type->shape.rank || i == 0; i++)
        text_print(text, "%s%" PRId64, i ? ", " : "", type->shape.rank ? type->shape.dims[i] : 1);
    text_print(text, "}\n#define %s_ELEMENTS %zu\n#define %s_BYTES %zu\n", macro, shape_count(&type->shape), macro,
               type_bytes(type));
    if (type->quantization)
        print_quantization(text, macro, type->quantization);
}

/* Names that differ only in case share their macros, and one model would get the other's sizes. */
static void print_guard(struct text *text, const char *name, const char *upper) {
    text_print(text,
               "#ifndef ASSAY_HEADER_OF_%s\n#define ASSAY_HEADER_OF_%s\n\n#ifdef %s_ARENA_BYTES\n"
               "#error \"%s_ARENA_BYTES is taken: the names of two models must differ in more than case.\"\n#endif\n\n",
               name, name, upper, upper);
}

void print_header(const struct generation_request *request, const struct generated_code *code, struct text *text) {
    const assay_model_info *model = request->model;
    char *upper = arena_format(text->arena, "%s", request->name);
    text->out_of_memory |= !upper;
    if (!upper)
        return;
    for (char *letter = upper; *letter; letter++)
        *letter = (char)(*letter >= 'a' && *letter <= 'z' ? *letter - 'a' + 'A' : *letter);
    text_print(text,
               "/* A model compiled by Assay " ASSAY_VERSION
               " for %s, on %zu thread%s. Tensors are dense and in C order;\n"
               " * a quantised one stands for (stored - ZERO_POINT) * SCALE. */\n",
               request->target->backend->isa, request->threads, request->threads > 1 ? "s" : "");
    print_guard(text, request->name, upper);
    text_print(text,
               "#include <stdint.h>\n\n"
               "#define %s_ARENA_BYTES %zu\n#define %s_WEIGHT_BYTES %zu\n"
               "#define %s_INPUT_COUNT %zu\n#define %s_OUTPUT_COUNT %zu\n",
               upper, code->arena_bytes, upper, code->weight_bytes, upper, model->input_count, upper,
               model->output_count);
    for (size_t i = 0; i < model->input_count; i++)
        print_port(text, arena_format(text->arena, "%s_INPUT_%zu", upper, i), model->inputs[i]->name,
                   &request->inputs[i]);
    for (size_t i = 0; i < model->output_count; i++)
        print_port(text, arena_format(text->arena, "%s_OUTPUT_%zu", upper, i), model->outputs[i]->name,
                   &request->schedule->outputs[i]);
    text_print(
        text,
        "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n#ifdef __GNUC__\n#pragma GCC visibility "
        "push(default)\n#endif\n\n"
        "/* `arena` is %s_ARENA_BYTES at any address; calls with different arenas may run at once. No output may\n"
        " * overlap another argument. Returns 0; %d if the inputs' values do not suit the model; %d if the processor\n"
        " * lacks the target's instructions; %d if threads cannot be started. */\nint %s_run(",
        upper, ASSAY_BAD_INPUT, ASSAY_UNSUPPORTED, ASSAY_NO_RESOURCES, request->name);
    print_parameters(request, true, text);
    text_print(text, "void *arena);\n");
    if (request->schedule->state.count)
        text_print(text,
                   "\n/* The arena carries the model's state from run to run, and must not move. This starts it "
                   "afresh, as does\n"
                   " * filling the arena with zeros. */\nvoid %s_reset(void *arena);\n",
                   request->name);
    text_print(text,
               "\n#ifdef __GNUC__\n#pragma GCC visibility pop\n#endif\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
