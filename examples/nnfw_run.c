/* A program for ONE's runtime, which knows nothing of Assay. It runs a model of one input and one output, from and to
 * raw bytes.
 *
 *     cc -Iinclude/assay/nnfw examples/nnfw_run.c -Lbuild -lassay -o nnfw_run
 *     nnfw_run model.circle input.bin output.bin */
#include <nnfw.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t bytes_of(const nnfw_tensorinfo *info) {
    static const size_t element_bytes[] = {
        [NNFW_TYPE_TENSOR_FLOAT32] = 4,
        [NNFW_TYPE_TENSOR_INT32] = 4,
        [NNFW_TYPE_TENSOR_QUANT8_ASYMM] = 1,
        [NNFW_TYPE_TENSOR_BOOL] = 1,
        [NNFW_TYPE_TENSOR_UINT8] = 1,
        [NNFW_TYPE_TENSOR_INT64] = 8,
        [NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED] = 1,
        [NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED] = 2,
    };
    size_t bytes = element_bytes[info->dtype];
    for (int axis = 0; axis < info->rank; axis++)
        bytes *= (size_t)info->dims[axis];
    return bytes;
}

static void require(int succeeded, const char *action) {
    if (!succeeded) {
        fprintf(stderr, "nnfw_run: cannot %s\n", action);
        exit(EXIT_FAILURE);
    }
}

static void check(NNFW_STATUS status, const char *action) {
    require(status == NNFW_STATUS_NO_ERROR, action);
}

/* Under another name first, so that a full disk, a kill or a crash spares the file that is there. */
static void write_output(const char *path, const void *bytes, size_t length) {
    struct stat old;
    char draft[FILENAME_MAX];
    int in_place = lstat(path, &old) == 0 && !S_ISREG(old.st_mode);
    require(snprintf(draft, sizeof draft, in_place ? "%s" : "%s.part", path) < FILENAME_MAX, "name the output");
    FILE *file = fopen(draft, "wb");
    int written = file && fwrite(bytes, length, 1, file) == 1 && fflush(file) == 0 &&
                  (in_place || fsync(fileno(file)) == 0) && fclose(file) == 0;
    if (!in_place && !(written = written && rename(draft, path) == 0))
        remove(draft);
    require(written, "write the output");
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: nnfw_run MODEL INPUT OUTPUT\n", stderr);
        return EXIT_FAILURE;
    }

    nnfw_session *session;
    nnfw_tensorinfo in, out;
    check(nnfw_create_session(&session), "create a session");
    check(nnfw_load_model_from_file(session, argv[1]), "load the model");
    check(nnfw_prepare(session), "prepare the model");
    check(nnfw_input_tensorinfo(session, 0, &in), "describe the input");
    check(nnfw_output_tensorinfo(session, 0, &out), "describe the output");

    void *input = malloc(bytes_of(&in)), *output = malloc(bytes_of(&out));
    require(input && output, "allocate the buffers");
    FILE *file = fopen(argv[2], "rb");
    require(file && fread(input, bytes_of(&in), 1, file) == 1 && fclose(file) == 0, "read the input");

    check(nnfw_set_input(session, 0, in.dtype, input, bytes_of(&in)), "set the input");
    check(nnfw_set_output(session, 0, out.dtype, output, bytes_of(&out)), "set the output");
    check(nnfw_run(session), "run the model");

    write_output(argv[3], output, bytes_of(&out));
    nnfw_close_session(session);
    free(input);
    free(output);
    return EXIT_SUCCESS;
}
