/* All constants of a compiled model, in one array. */
#include "aot/generator.h"
#include "base/arithmetic.h"

#include <inttypes.h>

enum {
    LARGEST_ARRAY_BYTES = 1 << 19,    /* above this, weights do not pass through the C parser */
    LARGEST_FALLBACK_BYTES = 1 << 23, /* of an array for compilers that cannot take in a file */
    LARGEST_COMPARED_BYTES = 4096,    /* each plan has its own copy of small constants */
    WORDS_PER_LINE = 6
};

size_t weights_offset(struct generator *generator, struct bytes constant) {
    static const uint8_t ZEROS[CACHE_LINE];
    struct weights *weights = &generator->weights;
    bool is_compared = constant.length > 0 && constant.length <= LARGEST_COMPARED_BYTES;
    struct map *known = is_compared ? &weights->by_content : &weights->by_address;
    struct bytes key = is_compared ? constant : (struct bytes){(const uint8_t *)&constant, sizeof constant};
    size_t *offset = map_get(known, key.data, key.length);
    if (offset)
        return *offset;
    size_t alignment = constant.length >= CACHE_LINE ? generator->request->target->alignment : sizeof(union cell);
    size_t start = round_up(weights->bytes, alignment);
    struct arena *arena = generator->arena;
    offset = arena_copy(arena, &start, sizeof start);
    generator_check(generator,
                    offset && map_put(known, arena, key.data, key.length, offset) &&
                        LIST_PUSH(arena, &weights->pieces, ((struct bytes){ZEROS, start - weights->bytes})) &&
                        LIST_PUSH(arena, &weights->pieces, constant));
    weights->bytes = start + constant.length;
    return start;
}

bool weights_need_assembler(const struct weights *weights) {
    return weights->bytes > LARGEST_ARRAY_BYTES;
}

static void print_words(const struct weights *weights, struct text *text) {
    uint64_t word = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < weights->pieces.count; i++)
        for (size_t j = 0; j < weights->pieces.items[i].length; j++) {
            word |= (uint64_t)weights->pieces.items[i].data[j] << 8 * (bytes++ % 8);
            if (bytes % 8 == 0) {
                text_print(text, "0x%" PRIx64 ",%s", word, bytes / 8 % WORDS_PER_LINE ? " " : "\n    ");
                word = 0;
            }
        }
    text_print(text, "0x%" PRIx64, word);
}

static void print_array(const struct generator *generator, struct text *text) {
    text_print(text,
               "/* The model's constants, packed for its kernels, as little-endian words. */\n"
               "#include <stdint.h>\n\n#ifdef __GNUC__\n__attribute__((aligned(%zu)))\n#endif\n"
               "const uint64_t %s__weights[] = {\n    ",
               generator->request->target->alignment, generator->request->name);
    print_words(&generator->weights, text);
    text_print(text, "\n};\n");
}

static void print_inclusion(const struct generator *generator, struct text *text) {
    const char *name = generator->request->name;
    text_print(text,
               "/* The assembler looks for the file in the working directory, and in those given with -I. */\n"
               "#ifndef WEIGHTS_FILE\n#define WEIGHTS_FILE \"%s_weights.bin\"\n#endif\n"
               "__asm__(\".pushsection .rodata.%s__weights, \\\"a\\\"\\n.balign %zu\\n\"\n"
               "        \".globl %s__weights\\n.hidden %s__weights\\n%s__weights:\\n\"\n"
               "        \".incbin \\\"\" WEIGHTS_FILE \"\\\"\\n.popsection\\n\");\n",
               name, name, generator->request->target->alignment, name, name, name);
}

void print_weights(const struct generator *generator, struct text *text) {
    if (!weights_need_assembler(&generator->weights)) {
        print_array(generator, text);
    } else if (generator->request->target->takes_any_compiler && generator->weights.bytes <= LARGEST_FALLBACK_BYTES) {
        text_print(text, "#if defined(__GNUC__) && defined(__ELF__)\n");
        print_inclusion(generator, text);
        text_print(text, "#else\n");
        print_array(generator, text);
        text_print(text, "#endif\n");
    } else {
        print_inclusion(generator, text);
    }
}

void print_weights_declaration(const struct generator *generator, const struct text *code, struct text *text) {
    const char *name = generator->request->name;
    if (text_has(code, "WEIGHTS + "))
        text_print(text, "\nextern const uint64_t %s__weights[];\n#define WEIGHTS (const char *)%s__weights\n", name,
                   name);
}
