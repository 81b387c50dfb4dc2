/* A user of the installed library, valid as C and as C++. It prints the class of a picture. */
#include <assay/assay.h>

#include <stdio.h>
#include <string.h>

/* The library has a function of this name too, which it must keep to itself. */
int file_map(const char *text) {
    return fprintf(stderr, "%s\n", text) < 0 ? 3 : 2;
}

int main(int argc, char **argv) {
    assay_error error;
    assay_model *model;
    if (argc != 3 || strcmp(assay_version(), ASSAY_VERSION) != 0)
        return file_map("usage: library_user MODEL PICTURE, with the library that these headers belong to");
    if (assay_model_open(argv[1], NULL, &model, &error) != ASSAY_OK)
        return file_map(error.message);

    assay_image_options options;
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.dtype = ASSAY_FLOAT32;
    options.shape = &assay_model_describe(model)->inputs[0]->shape;
    assay_tensor *picture;
    assay_session *session;
    if (assay_image_read(argv[2], &options, &picture, &error) != ASSAY_OK ||
        assay_session_create(model, NULL, &session, &error) != ASSAY_OK ||
        assay_session_set_input(session, 0, picture, &error) != ASSAY_OK ||
        assay_session_run(session, &error) != ASSAY_OK)
        return file_map(error.message);

    const assay_tensor *probabilities = assay_session_output(session, 0);
    for (size_t i = 0; i < assay_tensor_count(probabilities); i++)
        if (assay_tensor_get(probabilities, i) > 0.5)
            printf("%zu\n", i);
    assay_session_close(session);
    assay_tensor_free(picture);
    assay_model_close(model);
    return 0;
}
