/* The targets for tensor files and pictures. */
#include "fuzz.h"

#include "formats/byte_order.h"

#include <assay/image.h>
#include <string.h>
#include <zlib.h>

static void use_tensor(assay_tensor *tensor) {
    for (size_t i = 0, count = assay_tensor_count(tensor); i < count; i += count / 16 + 1)
        (void)assay_tensor_get(tensor, count - 1 - i);
    assay_tensor_free(tensor);
}

static void read_tensor(const char *name, struct bytes file, const char *member) {
    struct random choices = choices_for(file);
    assay_shape shape = {2, {ASSAY_OPEN, 2}};
    assay_read_options options = {sizeof options, member, .dtype = ONE_OF(&choices, ASSAY_NO_DTYPE, ASSAY_BFLOAT16),
                                  .shape = &shape};
    assay_error error = {0};
    assay_tensor *tensor;
    if (succeeded(assay_tensor_read(scratch_file(name, file).text, &options, &tensor, &error), &error))
        use_tensor(tensor);
}

static void consume_tensor(struct bytes file) {
    read_tensor("tensor", file, NULL);
}

static void consume_proto(struct bytes file) {
    read_tensor("tensor.pb", file, NULL);
}

static void consume_archive(struct bytes file) {
    read_tensor("tensor", file, NULL);
    read_tensor("tensor", file, "b");
}

static void consume_picture(struct bytes file) {
    static const assay_shape SHAPES[] = {{4, {1, 3, 5, 7}},
                                         {3, {ASSAY_OPEN, ASSAY_OPEN, 4}},
                                         {4, {2, 1, ASSAY_OPEN, 6}},
                                         {2, {1, 16}},
                                         {ASSAY_OPEN, {0}}};
    struct random choices = choices_for(file);
    assay_image_options options = {.size = sizeof options, .shape = &SHAPES[random_index(&choices, COUNT_OF(SHAPES))]};
    options.dtype = ONE_OF(&choices, ASSAY_FLOAT32, ASSAY_INT8, ASSAY_UINT16);
    options.filter = ONE_OF(&choices, ASSAY_BILINEAR, ASSAY_BICUBIC);
    options.stretch = random_one_in(&choices, 3);
    options.shorter_side = !options.stretch && random_one_in(&choices, 2) ? 8 : 0;
    assay_error error = {0};
    assay_tensor *tensor;
    if (succeeded(assay_image_read(scratch_file("picture", file).text, &options, &tensor, &error), &error))
        use_tensor(tensor);
}

/* The header ends with the first line. */
static void repair_npy(uint8_t *file, size_t length) {
    enum { VERSION_AT = 6, LENGTH_AT = 8, LONGEST_PREFIX = 12 };
    const uint8_t *end = length > LONGEST_PREFIX ? memchr(file + LONGEST_PREFIX, '\n', length - LONGEST_PREFIX) : NULL;
    size_t width = end && file[VERSION_AT] == 1 ? 2 : 4;
    if (end)
        store_little_endian(file + LENGTH_AT, (size_t)(end + 1 - file) - LENGTH_AT - width, width);
}

/* The checksums of members that are not compressed. */
static void repair_zip(uint8_t *file, size_t length) {
    enum { ENTRY = 46, HEADER = 30 };
    for (uint8_t *entry = file; entry + ENTRY <= file + length; entry++) {
        if (memcmp(entry, "PK\1\2", 4) != 0 || load_little_endian(entry + 10, 2) != 0)
            continue;
        size_t header = load_little_endian(entry + 42, 4), size = load_little_endian(entry + 20, 4);
        if (header + HEADER > length)
            continue;
        size_t start =
            header + HEADER + load_little_endian(file + header + 26, 2) + load_little_endian(file + header + 28, 2);
        if (start + size <= length)
            store_little_endian(entry + 16, crc32_z(0, file + start, size), 4);
    }
}

/* The checksum of a gzip file that is one stored block. */
static void repair_gzip(uint8_t *file, size_t length) {
    enum { BLOCK_AT = 10, DATA_AT = 15, TRAILER = 8 };
    if (length < DATA_AT + TRAILER || memcmp(file, "\x1f\x8b\x08\0", 4) != 0 || file[BLOCK_AT] != 1)
        return;
    size_t size = length - DATA_AT - TRAILER;
    store_little_endian(file + BLOCK_AT + 1, size | ~size << 16, 4);
    store_little_endian(file + DATA_AT + size, crc32_z(0, file + DATA_AT, size) | size << 32, TRAILER);
}

static void repair_png(uint8_t *file, size_t length) {
    enum { SIGNATURE = 8, FRAME = 12 };
    if (length < SIGNATURE || memcmp(file, "\x89PNG", 4) != 0)
        return;
    for (size_t at = SIGNATURE, size; at + FRAME <= length; at += FRAME + size) {
        size = load_big_endian(file + at, 4);
        if (at + FRAME + size <= length)
            store_little_endian(file + at + 8 + size, __builtin_bswap32((uint32_t)crc32_z(0, file + at + 4, size + 4)),
                                4);
    }
}

/* One of each type that the format holds. */
static void write_tensors(const char *folder, const char *extension) {
    static const assay_shape SHAPES[] = {{2, {2, 3}}, {0, {0}}, {3, {2, 0, 1}}, {1, {5}}};
    for (int dtype = ASSAY_FLOAT32; dtype <= ASSAY_FLOAT6_E3M2; dtype++) {
        assay_error error = {0};
        assay_tensor *tensor;
        if (!succeeded(assay_tensor_create(dtype, &SHAPES[dtype % COUNT_OF(SHAPES)], &tensor, &error), &error))
            continue;
        succeeded(assay_tensor_write(path_of("%s/%d%s", folder, dtype, extension).text, tensor, &error), &error);
        assay_tensor_free(tensor);
    }
}

static void write_npy_seeds(const char *folder) {
    write_tensors(folder, ".npy");
}

static void write_proto_seeds(const char *folder) {
    write_tensors(folder, ".pb");
}

const struct target npy_target = {"npy", consume_tensor, mutate_text, repair_npy, write_npy_seeds};
const struct target npz_target = {"npz", consume_archive, .repair = repair_zip};
const struct target idx_target = {"idx", consume_tensor, .repair = repair_gzip};
const struct target tensor_proto_target = {"tensor_proto", consume_proto, mutate_protobuf,
                                           .write_seeds = write_proto_seeds};
const struct target ppm_target = {"ppm", consume_picture, .mutate = mutate_text};
const struct target picture_target = {"picture", consume_picture, .repair = repair_png};
