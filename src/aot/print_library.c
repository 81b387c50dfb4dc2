#include "aot/print_library.h"

#include "aot/carried/compiled_library.h"
#include "aot/sources.h"
#include "aot/text.h"

#include <assay/onnx-mlir/OnnxMlirRuntime.h>
#include <inttypes.h>
#include <string.h>

/* They are the same for every model, and go whole. */
static const char *const CARRIED[] = {"assay/onnx-mlir/OnnxMlirRuntime.h", "aot/carried/compiled_library.h",
                                      "aot/carried/onnx_mlir_tensors.c", "aot/carried/onnx_mlir_run.c"};

static const struct onnx_mlir_type {
    assay_dtype dtype;
    OM_DATA_TYPE number;
    const char *name;
} TYPES[] = {
    {ASSAY_UINT8, ONNX_TYPE_UINT8, "ui8"}, /* also for the types that onnx-mlir lacks, which all take a byte */
    {ASSAY_UINT16, ONNX_TYPE_UINT16, "ui16"},
    {ASSAY_UINT32, ONNX_TYPE_UINT32, "ui32"},
    {ASSAY_UINT64, ONNX_TYPE_UINT64, "ui64"},
    {ASSAY_UINT4, ONNX_TYPE_UINT4, "ui4"},
    {ASSAY_BOOL, ONNX_TYPE_BOOL, "i1"},
    {ASSAY_INT4, ONNX_TYPE_INT4, "i4"},
    {ASSAY_INT8, ONNX_TYPE_INT8, "i8"},
    {ASSAY_INT16, ONNX_TYPE_INT16, "i16"},
    {ASSAY_INT32, ONNX_TYPE_INT32, "i32"},
    {ASSAY_INT64, ONNX_TYPE_INT64, "i64"},
    {ASSAY_FLOAT16, ONNX_TYPE_FLOAT16, "f16"},
    {ASSAY_BFLOAT16, ONNX_TYPE_BFLOAT16, "bf16"},
    {ASSAY_FLOAT32, ONNX_TYPE_FLOAT, "f32"},
    {ASSAY_FLOAT64, ONNX_TYPE_DOUBLE, "f64"},
    {ASSAY_FLOAT8_E4M3FN, ONNX_TYPE_FLOAT8E4M3FN, "f8E4M3FN"},
    {ASSAY_FLOAT8_E4M3FNUZ, ONNX_TYPE_FLOAT8E4M3FNUZ, "f8E4M3FNUZ"},
    {ASSAY_FLOAT8_E5M2, ONNX_TYPE_FLOAT8E5M2, "f8E5M2"},
};

/* Beside each of these stands a twin, with the tag after its name. */
static const struct twin {
    const char *result, *name, *parameter, *argument;
} TWINS[] = {
    {"OMTensorList *", "run_main_graph", "OMTensorList *inputs", "inputs"},
    {"const char *const *", "omQueryEntryPoints", "int64_t *count", "count"},
    {"const char *", "omInputSignature", "const char *entry_point", "entry_point"},
    {"const char *", "omOutputSignature", "const char *entry_point", "entry_point"},
    {"const char *", "omCompilationInfo", "void", ""},
};

static const struct onnx_mlir_type *onnx_mlir_type(assay_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (TYPES[i].dtype == dtype)
            return &TYPES[i];
    return &TYPES[0];
}

struct port {
    const char *name;
    const struct type *type;
};

/* The inputs come first. */
static struct port port_at(const struct generation_request *request, size_t index) {
    size_t inputs = request->model->input_count;
    if (index < inputs)
        return (struct port){request->model->inputs[index]->name, &request->inputs[index]};
    return (struct port){request->model->outputs[index - inputs]->name, &request->schedule->outputs[index - inputs]};
}

static void print_dims(const assay_shape *shape, struct text *text) {
    for (int axis = 0; axis < shape->rank; axis++)
        text_print(text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
}

/* ---- Signatures ---- */

/* Of the character that starts here; 0 if that is not UTF-8. */
static size_t character_length(const unsigned char *bytes) {
    size_t length = *bytes < 0x80   ? 1
                    : *bytes < 0xc2 ? 0
                    : *bytes < 0xe0 ? 2
                    : *bytes < 0xf0 ? 3
                    : *bytes < 0xf5 ? 4
                                    : 0;
    /* The second byte rules out long forms, surrogates and what lies past U+10FFFF. */
    unsigned low = *bytes == 0xe0 ? 0xa0 : *bytes == 0xf0 ? 0x90 : 0x80;
    unsigned high = *bytes == 0xed ? 0x9f : *bytes == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (bytes[i] < low || bytes[i] > high)
            return 0;
    return length;
}

static void print_json_string(const char *string, struct text *json) {
    text_print(json, "\"");
    for (const unsigned char *next = (const unsigned char *)string; *next;) {
        size_t length = character_length(next);
        if (length == 0 || *next < ' ' || *next == '"' || *next == '\\')
            text_print(json, "\\u%04x", length ? *next : 0xfffdU);
        else
            text_append(json, next, length);
        next += length ? length : 1;
    }
    text_print(json, "\"");
}

static void print_member_string(const char *member, const struct text *string, struct text *text) {
    text->out_of_memory |= string->out_of_memory;
    text_print(text, "    .%s = ", member);
    text_print_string(text, string->data ? string->data : "");
    text_print(text, ",\n");
}

static void print_signature(const struct generation_request *request, const char *member, size_t first, size_t count,
                            struct text *text) {
    struct text json = {.arena = text->arena};
    text_print(&json, "[");
    for (size_t i = 0; i < count; i++) {
        struct port port = port_at(request, first + i);
        text_print(&json, "%s { \"type\" : \"%s\" , \"dims\" : [", i ? " ," : "",
                   onnx_mlir_type(port.type->dtype)->name);
        print_dims(&port.type->shape, &json);
        text_print(&json, "] , \"name\" : ");
        print_json_string(port.name, &json);
        text_print(&json, " }");
    }
    text_print(&json, " ]");
    print_member_string(member, &json, text);
}

static void print_compilation_info(const struct generation_request *request, struct text *text) {
    struct text json = {.arena = text->arena};
    text_print(&json,
               "{\"compiler_version\": \"Assay " ASSAY_VERSION "\", "
               "\"compile_options\": \"--name %s --target %s --threads %zu\", \"op_stats\": {}}",
               request->name, request->target->name, request->threads);
    print_member_string("compilation_info", &json, text);
}

/* ---- The description ---- */

static void print_ports(const struct generation_request *request, const struct value_range *ranges, struct text *text) {
    size_t count = request->model->input_count + request->model->output_count;
    text_print(text, "static const struct library_port PORTS[] = {\n");
    for (size_t i = 0; i < count; i++) {
        struct port port = port_at(request, i);
        struct value_range range = i < request->model->input_count ? ranges[i] : (struct value_range){0};
        text_print(text, "    {");
        text_print_string(text, port.name);
        text_print(text, ", %d, %d, %" PRId32 ", (const int64_t[]){%s", (int)port.type->dtype,
                   (int)onnx_mlir_type(port.type->dtype)->number, port.type->shape.rank,
                   port.type->shape.rank ? "" : "1");
        print_dims(&port.type->shape, text);
        text_print(text, "}, ");
        text_print_real(text, range.low, false);
        text_print(text, ", ");
        text_print_real(text, range.width, false);
        text_print(text, "},\n");
    }
    text_print(text, "%s};\n\n", count ? "" : "    {0},\n");
}

static double count_flops(const struct schedule *schedule) {
    double flops = 0;
    for (const struct action *action = schedule->actions.items;
         action && action < schedule->actions.items + schedule->actions.count; action++) {
        if (action->kind == ACTION_IF || action->kind == ACTION_LOOP)
            return 0;
        if (action->kind == ACTION_STEP && action->step->node->op->flops)
            flops += action->step->node->op->flops(action->step->node);
    }
    return flops;
}

static void print_description(const struct generation_request *request, const struct generated_code *code,
                              const char *tag, struct text *text) {
    const assay_model_info *model = request->model;
    size_t port_count = model->input_count + model->output_count;
    text_print(text, "static int run(void *const *ports, void *arena) {\n    (void)ports;\n    return %s_run(",
               request->name);
    for (size_t i = 0; i < port_count; i++)
        text_print(text, "ports[%zu], ", i);
    text_print(text,
               "arena);\n}\n\nconst struct library this_library = {\n    .version = LIBRARY_VERSION,\n"
               "    .producer = \"Assay " ASSAY_VERSION "\",\n    .target = \"%s\",\n    .isa = \"%s\",\n"
               "    .threads = %zu,\n    .arena_bytes = %zu,\n    .weight_bytes = %zu,\n    .flops = %.0f.0,\n"
               "    .roundings_flip = %d,\n    .input_count = %zu,\n    .output_count = %zu,\n"
               "    .ports = PORTS,\n    .run = run,\n",
               request->target->name, request->target->backend->isa, request->threads, code->arena_bytes,
               code->weight_bytes, count_flops(request->schedule), model->roundings_flip, model->input_count,
               model->output_count);
    if (request->schedule->state.count)
        text_print(text, "    .reset = %s_reset,\n", request->name);
    text_print(text, "    .entry_points = {\"run_main_graph\"");
    if (*tag)
        text_print(text, ", \"run_main_graph_%s\"", tag);
    text_print(text, "},\n");
    print_signature(request, "input_signature", 0, model->input_count, text);
    print_signature(request, "output_signature", model->input_count, model->output_count, text);
    print_compilation_info(request, text);
    text_print(text, "};\n\nEXPORTED const struct library *const " LIBRARY_SYMBOL " = &this_library;\n");
}

/* ---- Tagged twins ---- */

/* The file's name in lower case, less its extension. Empty if onnx-mlir would not take that for a tag. */
static char *find_tag(const char *path, struct arena *arena) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *tag = arena_string(arena, name, strlen(name) - strlen(".so"));
    for (char *letter = tag; letter && *letter; letter++)
        *letter = (char)(*letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a' : *letter);
    if (tag && tag[strspn(tag, "abcdefghijklmnopqrstuvwxyz0123456789_.-")] != '\0')
        *tag = '\0';
    return tag;
}

/* Where C cannot spell the tag, the twins have underscores in their names, and aliases for dlsym. */
static void print_twins(const char *tag, struct text *text) {
    char *in_c = arena_string(text->arena, tag, strlen(tag));
    text->out_of_memory |= !in_c;
    for (char *mark = in_c; mark && (mark = strpbrk(mark, ".-"));)
        *mark = '_';
    text_print(text, "\nOMTensorList *run_main_graph(OMTensorList *inputs);\n");
    for (const struct twin *twin = TWINS; in_c && twin < TWINS + COUNT_OF(TWINS); twin++) {
        text_print(text, "\nEXPORTED %s%s_%s(%s) {\n    return %s(%s);\n}\n", twin->result, twin->name, in_c,
                   twin->parameter, twin->name, twin->argument);
        if (strcmp(tag, in_c) != 0)
            text_print(text, "__asm__(\".globl \\\"%s_%s\\\"\\n.set \\\"%s_%s\\\", %s_%s\");\n", twin->name, tag,
                       twin->name, tag, twin->name, in_c);
    }
}

/* ---- Files ---- */

static struct bytes carried_text(const char *wanted) {
    const char *path = CARRIED_SOURCES, *text = path + strlen(path) + 2;
    for (; strcmp(path, wanted) != 0; text = path + strlen(path) + 2)
        path = text + strlen(text) + 1;
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static assay_status add_file(const char *name, struct bytes whole, struct arena *arena, struct generated_code *code,
                             assay_error *error) {
    for (size_t i = 0; i < code->files.count; i++)
        if (strcmp(code->files.items[i].name, name) == 0)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "a shared library needs a file %s of its own: choose another name",
                        name);
    struct generated_file file = {.name = name};
    return LIST_PUSH(arena, &file.pieces, whole) && LIST_PUSH(arena, &code->files, file) ? ASSAY_OK
                                                                                         : fail_no_memory(error);
}

assay_status add_library_files(const struct generation_request *request, const char *path,
                               const struct value_range *ranges, struct arena *arena, struct generated_code *code,
                               assay_error *error) {
    const char *tag = find_tag(path, arena), *name = arena_format(arena, "%s_library.c", request->name);
    if (!tag || !name)
        return fail_no_memory(error);
    struct text text = {.arena = arena};
    text_print(&text,
               "#include \"%s.h\"\n#include \"OnnxMlirRuntime.h\"\n#include \"compiled_library.h\"\n\n"
               "#define EXPORTED __attribute__((visibility(\"default\")))\n\n",
               request->name);
    print_ports(request, ranges, &text);
    print_description(request, code, tag, &text);
    if (*tag)
        print_twins(tag, &text);
    if (text.out_of_memory)
        return fail_no_memory(error);
    TRY(add_file(name, (struct bytes){(const uint8_t *)text.data, text.length}, arena, code, error));
    for (size_t i = 0; i < COUNT_OF(CARRIED); i++)
        TRY(add_file(strrchr(CARRIED[i], '/') + 1, carried_text(CARRIED[i]), arena, code, error));
    return ASSAY_OK;
}
