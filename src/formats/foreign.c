#include "formats/foreign.h"

#include <strings.h>

/* Every signature is long enough that a file of raw numbers is unlikely to start with it. */
struct signature {
    const char *bytes;
    size_t length, offset;
    const char *name, *advice;
};

#define SIGNATURE(literal) (literal), sizeof(literal) - 1

static const char DOWNLOAD_AGAIN[] = "the download probably gave a web page; fetch the raw file";
static const char UNPACK[] = "unpack it first";
static const char CONVERT_PICTURE[] = "pictures are read as PNG, JPEG, PPM or PGM";

static const struct signature BINARY[] = {
    {SIGNATURE("\x1f\x8b\x08"), 0, "a gzip file", UNPACK},
    {SIGNATURE("\3757zXZ\0"), 0, "an xz file", UNPACK},
    {SIGNATURE("ustar"), 257, "a tar archive", UNPACK},
    {SIGNATURE("PK\3\4"), 0, "a zip archive", "unpack it or, if it is a PyTorch or Keras file, export it"},
    {SIGNATURE("\x89HDF\r\n"), 0, "an HDF5 file", "if Keras saved it, export it to TFLite or ONNX"},
    {SIGNATURE("\x93NUMPY"), 0, "a NumPy array", NULL},
    {SIGNATURE("\x89PNG\r\n"), 0, "a PNG picture", NULL},
    {SIGNATURE("\xff\xd8\xff\xe0"), 0, "a JPEG picture", NULL},
    {SIGNATURE("\xff\xd8\xff\xe1"), 0, "a JPEG picture", NULL},
    {SIGNATURE("GIF87a"), 0, "a GIF picture", CONVERT_PICTURE},
    {SIGNATURE("GIF89a"), 0, "a GIF picture", CONVERT_PICTURE},
    {SIGNATURE("WEBPVP8"), 8, "a WebP picture", CONVERT_PICTURE},
    {SIGNATURE("ftypheic"), 4, "an HEIC picture", CONVERT_PICTURE},
    {SIGNATURE("ftypavif"), 4, "an AVIF picture", CONVERT_PICTURE},
};

/* In either case, and after any white space. */
static const struct signature TEXT[] = {
    {SIGNATURE("version https://git-lfs"), 0, "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {SIGNATURE("<!doctype html"), 0, "an HTML page", DOWNLOAD_AGAIN},
    {SIGNATURE("<html"), 0, "an HTML page", DOWNLOAD_AGAIN},
    {SIGNATURE("<head"), 0, "an HTML page", DOWNLOAD_AGAIN},
    {SIGNATURE("<?xml"), 0, "an XML document", NULL},
};

static struct bytes skip_blanks(struct bytes text) {
    size_t start = bytes_start_with(text, SIGNATURE("\xef\xbb\xbf")) ? 3 : 0;
    while (start < text.length && text.data[start] && strchr(" \t\r\n", text.data[start]))
        start++;
    return (struct bytes){text.data + start, text.length - start};
}

static const struct signature *find_signature(struct bytes file) {
    for (const struct signature *s = BINARY; s < BINARY + COUNT_OF(BINARY); s++)
        if (file.length >= s->offset + s->length && memcmp(file.data + s->offset, s->bytes, s->length) == 0)
            return s;
    struct bytes text = skip_blanks(file);
    for (const struct signature *s = TEXT; s < TEXT + COUNT_OF(TEXT); s++)
        if (text.length >= s->length && strncasecmp((const char *)text.data, s->bytes, s->length) == 0)
            return s;
    return NULL;
}

assay_status refuse_foreign(struct bytes file, const char *wanted, assay_error *error) {
    if (file.length == 0)
        return FAIL(error, ASSAY_BAD_FILE, "the file is empty");
    const struct signature *found = find_signature(file);
    if (!found)
        return ASSAY_OK;
    error_set(error, ASSAY_BAD_FILE, "this is %s, not %s", found->name, wanted);
    if (found->advice)
        error_append(error, ": %s", found->advice);
    return ASSAY_BAD_FILE;
}
