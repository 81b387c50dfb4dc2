#include "formats/import.h"

#include "formats/caffe2/import.h"
#include "formats/caffe2/net.h"
#include "formats/foreign.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/import.h"
#include "formats/tflite/model.h"

static const char EXPORT[] = "export the network to ONNX";
static const char NO_MODEL_IN_JSON[] = "perhaps a configuration or a server's error message, but not a model";

/* What only someone who is after a model would mistake for one. */
static const struct lookalike {
    size_t offset;
    const char *magic;
    const char *name, *advice;
} LOOKALIKES[] = {
    {0, "\x80\x02\x8a\x0a", "a pickled PyTorch checkpoint", EXPORT},
    {0, "\x80\x04\x95", "a Python pickle", EXPORT},
    {0, "\x80\x05\x95", "a Python pickle", EXPORT},
    {8, "{\"", "a safetensors file, with weights but no graph", EXPORT},
    {0, "Entry not found", "a server's error message", "check the address, and download it again"},
    {0, "{\"", "JSON", NO_MODEL_IN_JSON},
    {0, "{\n", "JSON", NO_MODEL_IN_JSON},
    {0, "GGUF", "a GGUF file, with weights but no graph", EXPORT},
    {0, "P5\n", "a PGM picture, not a model", "pictures are given as inputs"},
    {0, "P6\n", "a PPM picture, not a model", "pictures are given as inputs"},
};

static assay_status refuse_lookalike(struct bytes file, assay_error *error) {
    for (const struct lookalike *kind = LOOKALIKES; kind < LOOKALIKES + COUNT_OF(LOOKALIKES); kind++) {
        size_t length = strlen(kind->magic);
        if (file.length >= kind->offset + length && memcmp(file.data + kind->offset, kind->magic, length) == 0)
            return FAIL(error, ASSAY_BAD_FILE, "this is %s: %s", kind->name, kind->advice);
    }
    return ASSAY_OK;
}

bool is_machine_code(struct bytes file) {
    return file.length >= 4 && memcmp(file.data, "\177ELF", 4) == 0;
}

assay_status import_model(struct bytes file, const char *path, struct imported_model *model, assay_error *error) {
    if (is_machine_code(file))
        return FAIL(error, ASSAY_BAD_FILE,
                    "this is machine code, which opening it would run. A compiled model that you trust is loaded "
                    "under a name that ends in .so, or in C with the option allow_library");
    bool is_tflite = tflite_recognise(file);
    bool is_caffe2 = !is_tflite && caffe2_recognise(file); /* before ONNX, which a net without a name passes for */
    if (!is_tflite && !is_caffe2 && !onnx_recognise(file)) {
        TRY(refuse_foreign(file, "a model", error));
        TRY(refuse_lookalike(file, error));
        return FAIL(error, ASSAY_BAD_FILE, "this is not an ONNX model, nor any other format that Assay recognises");
    }
    if (model->init_net && !is_caffe2)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "an init net is named, but this is no Caffe2 net");
    /* An importer reads its own messages: they become the reasons why nodes are unsupported. */
    assay_error cause = {0};
    assay_status status = is_tflite   ? tflite_import(file, model, &cause)
                          : is_caffe2 ? caffe2_import(file, path, model, &cause)
                                      : onnx_import(file, path, model, &cause);
    if (status != ASSAY_OK && error)
        *error = cause;
    return status;
}
