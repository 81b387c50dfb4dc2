/* Embeds a sentence with a text encoder from Hugging Face, such as all-MiniLM-L6-v2, and prints the vector.
 *
 *     embed model.onnx 101 7592 2088 102
 *
 * The numbers are the tokens that the model's own tokenizer gives, here for "hello world". Exits 2 on an error. */
#include <assay/assay.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 512 };

struct sentence {
    int64_t length, ids[MAX_TOKENS], mask[MAX_TOKENS], segments[MAX_TOKENS];
};

static bool parse_tokens(char **words, struct sentence *sentence) {
    for (; *words && sentence->length < MAX_TOKENS; words++) {
        char *end;
        sentence->ids[sentence->length] = strtoll(*words, &end, 10);
        sentence->mask[sentence->length++] = 1;
        if (*end || end == *words)
            return false;
    }
    return !*words;
}

/* Exporters differ in the inputs' order, and some leave out token_type_ids. An input left unset fails the run by name.
 */
static assay_status feed(assay_session *session, const assay_model *model, struct sentence *sentence,
                         assay_error *error) {
    const assay_model_info *info = assay_model_describe(model);
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < info->input_count && status == ASSAY_OK; i++) {
        const char *name = info->inputs[i]->name;
        assay_tensor tensor = {ASSAY_INT64, {2, {1, sentence->length}}, NULL};
        if (strcmp(name, "input_ids") == 0)
            tensor.data = sentence->ids;
        else if (strcmp(name, "attention_mask") == 0)
            tensor.data = sentence->mask;
        else if (strcmp(name, "token_type_ids") == 0)
            tensor.data = sentence->segments;
        if (tensor.data)
            status = assay_session_set_input(session, i, &tensor, error);
    }
    return status;
}

static double sum_over_tokens(const assay_tensor *states, size_t feature, size_t width) {
    double sum = 0;
    for (size_t i = feature, count = assay_tensor_count(states); i < count; i += width)
        sum += assay_tensor_get(states, i);
    return sum;
}

/* The mean of the tokens' states, scaled to length 1. */
static assay_status print_embedding(const assay_tensor *states, assay_error *error) {
    if (!states || states->shape.rank != 3) {
        *error = (assay_error){ASSAY_BAD_ARGUMENT, "an encoder's first output has a vector for each token"};
        return error->status;
    }
    size_t width = (size_t)states->shape.dims[2];
    double length = 0;
    for (size_t i = 0; i < width; i++)
        length = hypot(length, sum_over_tokens(states, i, width));
    for (size_t i = 0; i < width; i++)
        printf("%.6f%c", sum_over_tokens(states, i, width) / length, i + 1 < width ? ' ' : '\n');
    return ASSAY_OK;
}

int main(int argc, char **argv) {
    static struct sentence sentence;
    if (argc < 3 || !parse_tokens(argv + 2, &sentence)) {
        fprintf(stderr, "usage: embed MODEL TOKEN...   with at most %d tokens, each a number\n", MAX_TOKENS);
        return 2;
    }

    assay_error error;
    assay_model *model = NULL;
    assay_session *session = NULL;

    assay_status status = assay_model_open(argv[1], NULL, &model, &error);
    if (status == ASSAY_OK)
        status = assay_session_create(model, NULL, &session, &error);
    if (status == ASSAY_OK)
        status = feed(session, model, &sentence, &error);
    if (status == ASSAY_OK)
        status = assay_session_run(session, &error);
    if (status == ASSAY_OK)
        status = print_embedding(assay_session_output(session, 0), &error);
    if (status != ASSAY_OK)
        fprintf(stderr, "embed: %s\n", error.message);

    assay_session_close(session);
    assay_model_close(model);
    return status == ASSAY_OK ? 0 : 2;
}
