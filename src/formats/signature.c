#include "formats/signature.h"

#include <string.h>
#include <strings.h>

static const char PICTURE[] = "a picture, not a model";

static const struct signature {
    size_t offset;
    const char *magic;
    assay_status status;
    const char *description;
} SIGNATURES[] = {
    {4, "TFL3", ASSAY_UNSUPPORTED, "a TFLite model, a format that is not supported yet"},
    {4, "CIR0", ASSAY_UNSUPPORTED, "a Circle model, a format that is not supported yet"},
    {0, "PK\x03\x04", ASSAY_BAD_FILE,
     "a zip archive, such as a PyTorch checkpoint; unpack it, or export the network with torch.onnx.export"},
    {0, "\x80\x02\x8a\x0a", ASSAY_BAD_FILE, "a pickled PyTorch checkpoint; export the network with torch.onnx.export"},
    {0, "\x1f\x8b", ASSAY_BAD_FILE, "a gzip archive; unpack it first"},
    {0, "\x89HDF", ASSAY_BAD_FILE, "an HDF5 file, such as a Keras model; export the network to ONNX"},
    {0, "GGUF", ASSAY_BAD_FILE, "a GGUF file, which holds weights but no graph"},
    {0, "\x93NUMPY", ASSAY_BAD_FILE, "a NumPy array, not a model"},
    {0, "\x89PNG", ASSAY_BAD_FILE, PICTURE},
    {0, "\xff\xd8\xff", ASSAY_BAD_FILE, PICTURE},
    {0, "GIF8", ASSAY_BAD_FILE, PICTURE},
    {0, "P5\n", ASSAY_BAD_FILE, PICTURE},
    {0, "P6\n", ASSAY_BAD_FILE, PICTURE},
    {0, "P6 ", ASSAY_BAD_FILE, PICTURE},
    {8, "WEBPVP8", ASSAY_BAD_FILE, PICTURE},
};

static bool has_text_at(struct bytes file, size_t offset, const char *text) {
    return file.length >= offset + strlen(text) && memcmp(file.data + offset, text, strlen(text)) == 0;
}

bool is_lfs_pointer(struct bytes file) {
    return has_text_at(file, 0, "version https://git-lfs");
}

static bool is_html(struct bytes file) {
    static const char *const OPENINGS[] = {"<!doctype html", "<html", "<head", "<body", "<!--"};
    size_t start = has_text_at(file, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (start < file.length && file.data[start] && strchr(" \t\r\n", file.data[start]))
        start++;
    for (size_t i = 0; i < COUNT_OF(OPENINGS); i++) {
        size_t length = strlen(OPENINGS[i]);
        if (file.length - start >= length && strncasecmp((const char *)file.data + start, OPENINGS[i], length) == 0)
            return true;
    }
    return false;
}

/* A small 64-bit length, then a JSON object. */
static bool is_safetensors(struct bytes file) {
    return has_text_at(file, 8, "{") && memcmp(file.data + 4, "\0\0\0", 4) == 0;
}

assay_status refuse_by_signature(struct bytes file, assay_error *error) {
    if (file.length == 0)
        return FAIL(error, ASSAY_BAD_FILE, "the file is empty");
    if (is_lfs_pointer(file))
        return FAIL(error, ASSAY_BAD_FILE, "this is a Git LFS pointer, not the model; `git lfs pull` fetches it");
    if (is_html(file))
        return FAIL(error, ASSAY_BAD_FILE, "this is an HTML page, not a model; download the raw file instead");
    if (is_safetensors(file))
        return FAIL(error, ASSAY_BAD_FILE,
                    "this is a safetensors file, which holds weights but no graph; export the network to ONNX");
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++)
        if (has_text_at(file, SIGNATURES[i].offset, SIGNATURES[i].magic))
            return FAIL(error, SIGNATURES[i].status, "this is %s", SIGNATURES[i].description);
    return ASSAY_OK;
}
