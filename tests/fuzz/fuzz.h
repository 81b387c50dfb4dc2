/* What the fuzz targets share. A finding is a sanitizer's report, a time-out, or a call of `finding`. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "base/file.h"
#include "probe/random.h"

#include <assay/session.h>

/* What a mutator works with. The donor is another file of the corpus, or empty. */
struct mutation {
    struct bytes file, donor;
    struct random random;
    struct arena arena;
};

/* No data if it cannot make sense of the file, whose bytes are then mutated blindly. */
typedef struct bytes mutate_fn(struct mutation *mutation);

struct target {
    const char *name;
    void (*consume)(struct bytes file);
    mutate_fn *mutate;                            /* may be NULL */
    void (*repair)(uint8_t *file, size_t length); /* mends lengths and checksums; may be NULL */
    void (*write_seeds)(const char *folder);      /* NULL where seeds.py makes them all */
};

extern const struct target onnx_target, tflite_target, caffe2_target, caffe2_text_target, nnpackage_target;
extern const struct target onnx_tools_target, tflite_tools_target;
extern const struct target npy_target, npz_target, idx_target, tensor_proto_target, ppm_target, picture_target;
extern const struct target checkpoint_target, cache_target;

/* ---- The harness ---- */

PRINTF_LIKE(1) _Noreturn void finding(const char *format, ...);
/* Whether the call succeeded. A failure must have a message, and may not be Assay's own fault. */
bool succeeded(assay_status status, const assay_error *error);
/* For what the harness itself needs. */
void require(assay_status status, const assay_error *error);
void *required(void *memory);

struct path {
    char text[512];
};

PRINTF_LIKE(1) struct path path_of(const char *format, ...);
/* In a folder that is removed at the end. */
struct path scratch_path(const char *name);
struct path scratch_file(const char *name, struct bytes contents);

/* The same file always takes the same way through a target. */
struct random choices_for(struct bytes file);

/* ---- Models ---- */

enum { MOST_MEMORY = 16 << 20 };

/* A model that has just run. */
struct trial {
    const assay_model *model;
    const assay_session_options *options;
    assay_session *session;
    const assay_tensor *const *inputs;
    struct random *choices;
};

/* In any format. False if it is refused. */
bool write_model(const assay_model *model, const char *path, struct random *choices);
/* Compiles, converts, quantises, trains or reduces it. */
void use_a_tool(const struct trial *trial);

/* ---- Mutators ---- */

/* Keeps the lengths of nested messages right. */
mutate_fn mutate_protobuf;
/* Also keeps the data of an initializer as long as its shape says. */
mutate_fn mutate_onnx;
mutate_fn mutate_tflite;
/* Replaces a decimal number, or puts in a line of the donor. */
mutate_fn mutate_text;

/* Near `old`, small, or at the edge of some integer type. */
int64_t tricky_integer(struct random *random, int64_t old);
int64_t vast_size(struct random *random);
float tricky_float(struct random *random);
/* A copy in which one aligned number of one, four or eight bytes is tricky. */
struct bytes with_tricky_element(struct mutation *mutation, struct bytes data);
/* Cut short, or repeated. */
struct bytes resized(struct mutation *mutation, struct bytes data, size_t length);

static inline size_t random_index(struct random *random, size_t count) {
    return (size_t)(random_bits(random) % count);
}

#endif
