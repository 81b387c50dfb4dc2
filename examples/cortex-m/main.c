/* Runs a compiled model of one input and one output, from the host's input.bin to its output.bin, and says what that
 * took. */
#include "board.h"
#include "model.h"

static MODEL_INPUT_0_TYPE input[MODEL_INPUT_0_ELEMENTS];
static MODEL_OUTPUT_0_TYPE output[MODEL_OUTPUT_0_ELEMENTS];
static char arena[MODEL_ARENA_BYTES];

static void report(const char *label, uint32_t number) {
    char digits[] = "4294967295\n", *first = digits + sizeof digits - 2;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    host_print(label);
    host_print(first);
}

static int fail(const char *message) {
    host_print(message);
    return 1;
}

int main(void) {
    if (!host_read("input.bin", input, sizeof input))
        return fail("input.bin is missing, or has another size than the model's input\n");
    const uint32_t *mark = stack_mark();
    uint64_t start = clock_ticks();
    if (model_run(input, output, arena) != 0)
        return fail("the input does not suit the model\n");
    uint64_t ticks = clock_ticks() - start;
    report("stack bytes: ", stack_used(mark));
    report("arena bytes: ", sizeof arena);
    report("clock ticks: ", (uint32_t)ticks);
    return host_write("output.bin", output, sizeof output) ? 0 : fail("output.bin cannot be written\n");
}
