#include "formats/import.h"

#include "formats/onnx/onnx.h"
#include "formats/signature.h"

assay_status import_model(struct bytes file, const char *path, struct imported_model *model, assay_error *error) {
    TRY(refuse_by_signature(file, error));
    if (!onnx_recognise(file))
        return FAIL(error, ASSAY_BAD_FILE, "this is not an ONNX model, nor any other format that Assay recognises");
    /* An importer reads its own messages: they become the reasons why nodes are unsupported. */
    assay_error cause = {0};
    assay_status status = onnx_import(file, path, model, &cause);
    if (status != ASSAY_OK && error)
        *error = cause;
    return status;
}
