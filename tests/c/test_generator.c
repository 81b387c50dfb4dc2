/* The code generator reads the kernels' and operators' sources. These tests hold all of them to what it expects. */
#include "aot/generator.h"
#include "aot/records.h"
#include "backends/cpu/lower.h"
#include "base/process.h"
#include "support/counting_allocator.h"
#include "support/layers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

struct bench {
    struct arena arena;
    struct target target;
    struct generation_request request;
    struct generator generator;
};

static struct generator *start(struct bench *bench, const char *target) {
    bench->arena = (struct arena){.allocator = &system_allocator};
    ASSERT_OK(target_find(target, NULL, &bench->target, &test_error));
    bench->request = (struct generation_request){.name = "model", .target = &bench->target, .threads = 1};
    ASSERT_OK(generator_start(&bench->generator, &bench->request, &bench->arena, &test_error));
    return &bench->generator;
}

/* With every member set, so that none is left out. */
static void assert_printable(struct struct_reader *reader, struct token tag) {
    size_t size = struct_size(reader, tag);
    if (size == 0)
        FAIL_TEST("struct %.*s has a member that the generator cannot print", (int)tag.length, tag.start);
    struct text text = {.arena = reader->sources->arena};
    struct_print(reader, tag, memset(arena_data(text.arena, size), 1, size), 0, &text);
    ASSERT_CONTAINS(text.data, " = ");
}

static void every_kernel_has_a_source_and_parameters(void **state) {
    (void)state;
    static const char *const TARGETS[] = {"host", "portable", "cortex-m"};
    for (size_t t = 0; t < COUNT_OF(TARGETS); t++) {
        struct bench bench;
        struct generator *generator = start(&bench, TARGETS[t]);
        size_t found = 0;
        for (struct kernel_unit *unit = generator->kernels; unit < generator->kernels + KERNEL_UNITS; unit++) {
            struct token table = token_of(unit->table_tag);
            assert_int_equal(struct_size(&unit->reader, table), unit->table_bytes);
            for (size_t offset = 0; offset < unit->table_bytes; offset += sizeof(kernel_fn *)) {
                struct token member = struct_member_at(&unit->reader, table, offset);
                kernel_fn *kernel;
                memcpy((void *)&kernel, (const char *)unit->table + offset, sizeof kernel);
                if (member.kind != TOKEN_NAME || member.start[-1] != '*' || !kernel || token_is(member, "source") ||
                    token_is(member, "saturate"))
                    continue;
                struct kernel_names names = find_kernel(generator, kernel);
                if (names.params.kind == TOKEN_END)
                    FAIL_TEST("%s lacks %.*s_kernel, or its parameters", TARGETS[t], (int)member.length, member.start);
                assert_printable(&unit->reader, names.params);
                found++;
            }
        }
        assert_true(found > 40);
        arena_release(&bench.arena);
    }
}

static void assert_compiles(const struct text *text) {
    char folder[] = "/tmp/assay-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    const char *path = arena_format(text->arena, "%s/all.c", folder);
    ASSERT_OK(file_write(path, &(struct bytes){(const uint8_t *)text->data, text->length}, 1, &test_error));
    const char *words[] = {"cc",          "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror",
                           "-Wno-unused", "-fsyntax-only", path,    NULL};
    const char *log = arena_format(text->arena, "%s/log", folder);
    pid_t child;
    int status;
    assert_int_equal(process_start(words, log, false, &child), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0)
        FAIL_TEST("the references do not go into one file: see %s", log);
    remove_folder(folder);
}

static void keep_reference(struct generator *generator, const struct chunk *record, bool is_quantized) {
    struct scanner member = designated_value(record, is_quantized ? "quantized" : "reference");
    if (member.next == member.end)
        return;
    struct function_name reference = record_reference(&generator->sources, record, is_quantized);
    if (!reference.file || !sources_look_up(&generator->sources, reference.file, reference.name))
        FAIL_TEST("a reference in %s is not a function's name", record->file->path);
    excerpt_keep_name(&generator->references.excerpt, reference.file, reference.name);
}

static void check_record(struct generator *generator, const struct chunk *record) {
    struct scanner name = designated_value(record, "name"), size = designated_value(record, "attrs_size");
    struct token quoted = next_token(&name);
    const char *plain = arena_string(generator->arena, quoted.start + 1, quoted.length - 2);
    assert_ptr_equal(record_find(&generator->sources, plain), record);
    assert_int_equal(strspn(plain, "abcdefghijklmnopqrstuvwxyz0123456789_"), strlen(plain));
    struct scanner reference = designated_value(record, "reference");
    if (size.next != size.end && reference.next != reference.end) {
        struct struct_reader reader = {.sources = &generator->sources, .unit = record->file};
        assert_printable(&reader, record_attrs_tag(record));
        excerpt_keep_tag(&generator->references.excerpt, record->file, record_attrs_tag(record));
    }
    excerpt_keep_name(&generator->references.excerpt, record->file, record->names.items[0]);
    keep_reference(generator, record, false);
    keep_reference(generator, record, true);
}

static void all_operators_go_into_one_file(void **state) {
    (void)state;
    struct bench bench;
    struct generator *generator = start(&bench, "host");
    const struct sources *sources = &generator->sources;
    for (size_t f = 0; f < sources->files.count; f++)
        for (size_t i = 0; i < sources->files.items[f]->chunks.count; i++)
            if (is_record(&sources->files.items[f]->chunks.items[i]))
                check_record(generator, &sources->files.items[f]->chunks.items[i]);
    assert_true(generator->references.excerpt.records.count > 70);
    struct text text = {.arena = &bench.arena};
    excerpt_print(&generator->references.excerpt, &text);
    static const char *const UNWANTED[] = {"snprintf(", "arena_array(", "malloc(", "qsort(", ".infer_types ="};
    for (size_t i = 0; i < COUNT_OF(UNWANTED); i++)
        if (text_has(&text, UNWANTED[i]))
            FAIL_TEST("a reference brings \"%s\" into compiled models", UNWANTED[i]);
    assert_compiles(&text);
    arena_release(&bench.arena);
}

/* A packed filter, and a step that takes its reference along. */
static struct network small_network(const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 4, 2, 2));
    network_output(&network, add_conv(&network, NULL, x, (struct conv_layer){.inputs = 4, .outputs = 8, .size = 1}));
    network_finish(&network, add_unary(&network, NULL, UNARY_NEG, network_input(&network, ASSAY_FLOAT64, SHAPE(3))));
    return network;
}

/* Under a sanitizer each object is an allocation of its own, and there are too many to try all. */
static void any_allocation_may_fail(void **state) {
    (void)state;
    enum { ALL_TRIED = 100 };
    char folder[] = "/tmp/assay-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    assay_status status;
    do {
        struct network network = small_network(&counter.allocator);
        counter.turn += counter.turn < ALL_TRIED ? 0 : counter.turn / 8;
        refuse_next_request(&counter);
        status = assay_model_compile(network.model, folder, NULL, NULL, &test_error);
        network_close(&network);
        assert_int_equal(counter.live_blocks, 0);
    } while (met_refusal(&counter, status));
    assert_true(counter.turn >= 10);
    remove_folder(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_has_a_source_and_parameters),
        cmocka_unit_test(all_operators_go_into_one_file),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
