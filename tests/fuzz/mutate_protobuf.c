/* Mutates a message as a tree of fields. Without a schema, whatever parses as a message counts as one. */
#include "fuzz.h"

#include "formats/protobuf_writer.h"

#include <ctype.h>
#include <string.h>

enum { DEEPEST = 24, LONGEST_DATA = 8 << 10 };

struct branch {
    struct protobuf_field field;
    uint32_t kind; /* the last two field numbers on the way here, which tell a node's type from a tensor's name */
    bool is_message, is_deleted;
    struct branch *children, *next;
};

struct tree {
    struct branch root;
    struct LIST_OF(struct branch *) branches;
};

static uint32_t kind_of(uint32_t outer_number, uint32_t number) {
    return outer_number << 16 ^ number;
}

static bool is_text(struct bytes bytes) {
    for (size_t i = 0; i < bytes.length; i++)
        if (!isprint(bytes.data[i]))
            return false;
    return true;
}

static bool is_message(struct bytes bytes) {
    struct protobuf_reader reader = protobuf_open(bytes);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        continue;
    return !reader.fault && !is_text(bytes);
}

static void parse(struct arena *arena, struct tree *tree, struct branch *parent, int depth) {
    parent->is_message = parent->field.wire == WIRE_BYTES && depth < DEEPEST && is_message(parent->field.bytes);
    struct protobuf_reader reader = protobuf_open(parent->field.bytes);
    struct branch **link = &parent->children;
    for (struct protobuf_field field; parent->is_message && protobuf_next(&reader, &field); link = &(*link)->next) {
        *link = required(ARENA_NEW(arena, struct branch));
        **link = (struct branch){.field = field, .kind = kind_of(parent->field.number, field.number)};
        if (!LIST_PUSH(arena, &tree->branches, *link))
            required(NULL);
        parse(arena, tree, *link, depth + 1);
    }
}

static bool parse_file(struct arena *arena, struct bytes file, struct tree *tree) {
    *tree = (struct tree){.root.field = {.wire = WIRE_BYTES, .bytes = file}};
    parse(arena, tree, &tree->root, 0);
    return tree->branches.count > 0;
}

static struct protobuf_message encode(struct arena *arena, const struct branch *parent) {
    struct protobuf_message message = {.arena = arena};
    for (const struct branch *branch = parent->children; branch; branch = branch->next) {
        if (branch->is_deleted)
            continue;
        if (branch->is_message) {
            struct protobuf_message inner = encode(arena, branch);
            protobuf_put_message(&message, branch->field.number, &inner);
        } else if (branch->field.wire == WIRE_BYTES) {
            protobuf_put_bytes(&message, branch->field.number, branch->field.bytes);
        } else {
            protobuf_put_field(&message, &branch->field);
        }
    }
    return message;
}

static struct branch *random_branch(struct random *random, const struct tree *tree) {
    return tree->branches.items[random_index(random, tree->branches.count)];
}

/* NULL if there is none. */
static const struct branch *random_kin(struct random *random, const struct tree *tree, const struct branch *of) {
    const struct branch *chosen = NULL;
    for (size_t i = 0, seen = 0; i < tree->branches.count; i++) {
        const struct branch *branch = tree->branches.items[i];
        if (branch != of && branch->kind == of->kind && random_index(random, ++seen) == 0)
            chosen = branch;
    }
    return chosen;
}

/* The copy is a leaf, so that a message may be put inside itself. */
static void insert_after(struct arena *arena, struct branch *place, struct protobuf_field field) {
    struct branch copy = {.field = field, .next = place->next};
    place->next = required(arena_copy(arena, &copy, sizeof copy));
}

static void transplant(struct mutation *mutation, struct branch *branch, const struct tree *from) {
    const struct branch *kin = random_kin(&mutation->random, from, branch);
    if (!kin)
        return;
    insert_after(&mutation->arena, branch, kin->field);
    branch->is_deleted = !random_one_in(&mutation->random, 3);
}

/* Sizes that must agree with each other do so only if they change together. */
static void change_everywhere(const struct tree *tree, struct protobuf_field old, int64_t new) {
    for (size_t i = 0; i < tree->branches.count; i++) {
        struct protobuf_field *field = &tree->branches.items[i]->field;
        if (field->wire == WIRE_VARINT && field->number == old.number && field->scalar == old.scalar)
            field->scalar = (uint64_t) new;
    }
}

static void change_integer(struct random *random, const struct tree *tree, struct branch *branch) {
    int64_t new = tricky_integer(random, (int64_t)branch->field.scalar);
    const struct branch *kin = random_one_in(random, 4) ? random_kin(random, tree, branch) : NULL;
    if (kin) { /* only beside an empty axis does a vast one fit in memory */
        change_everywhere(tree, branch->field, vast_size(random));
        if (kin->field.scalar == branch->field.scalar)
            branch->field.scalar = 0;
        else
            change_everywhere(tree, kin->field, 0);
    } else if (random_one_in(random, 3)) {
        change_everywhere(tree, branch->field, new);
    } else {
        branch->field.scalar = (uint64_t) new;
    }
}

static void change_value(struct mutation *mutation, const struct tree *tree, struct branch *branch) {
    struct protobuf_field *field = &branch->field;
    if (field->wire == WIRE_VARINT) {
        change_integer(&mutation->random, tree, branch);
    } else if (field->wire != WIRE_BYTES) {
        float real = tricky_float(&mutation->random);
        memcpy(&field->scalar, &real, sizeof real);
    } else if (!is_text(field->bytes)) {
        field->bytes = with_tricky_element(mutation, field->bytes);
    } else if (random_one_in(&mutation->random, 4)) {
        field->bytes.length = 0;
    } else {
        transplant(mutation, branch, tree);
    }
}

static void change_tree(struct mutation *mutation, const struct tree *tree) {
    struct random *random = &mutation->random;
    struct branch *branch = random_branch(random, tree);
    struct tree donor;
    if (parse_file(&mutation->arena, mutation->donor, &donor)) {
        transplant(mutation, branch, &donor);
    } else if (random_one_in(random, 8)) {
        branch->is_deleted = true;
    } else if (random_one_in(random, 8)) {
        insert_after(&mutation->arena, branch, branch->field);
    } else {
        for (int tries = 0; tries < 3 && (branch->is_message || (tries < 1 && is_text(branch->field.bytes))); tries++)
            branch = random_branch(random, tree);
        if (branch->is_message)
            transplant(mutation, branch, tree);
        else
            change_value(mutation, tree, branch);
    }
}

static struct bytes finish(struct arena *arena, const struct tree *tree) {
    struct protobuf_message message = encode(arena, &tree->root);
    struct bytes file;
    return protobuf_finish(&message, &file, NULL) == ASSAY_OK ? file : (struct bytes){0};
}

struct bytes mutate_protobuf(struct mutation *mutation) {
    struct tree tree;
    if (!parse_file(&mutation->arena, mutation->file, &tree))
        return (struct bytes){0};
    change_tree(mutation, &tree);
    return finish(&mutation->arena, &tree);
}

static void fit_raw_data(struct mutation *mutation, const struct branch *tensor) {
    enum { DIMS = 1, DATA_TYPE = 2, RAW_DATA = 9 };
    uint64_t length = 1;
    struct branch *data = NULL;
    for (struct branch *branch = tensor->children; branch; branch = branch->next) {
        const struct protobuf_field *field = &branch->field;
        if (branch->is_deleted)
            continue;
        if (field->number == DIMS)
            length *= field->scalar;
        else if (field->number == DATA_TYPE)
            length *= assay_dtype_size((assay_dtype)(uint8_t)field->scalar);
        else if (field->number == RAW_DATA && field->wire == WIRE_BYTES)
            data = branch;
    }
    if (data && length <= LONGEST_DATA && length != data->field.bytes.length) {
        data->field.bytes = resized(mutation, data->field.bytes, length);
        data->is_message = false;
    }
}

struct bytes mutate_onnx(struct mutation *mutation) {
    enum { MODEL_GRAPH = 7, GRAPH_INITIALIZER = 5 };
    struct tree tree;
    if (!parse_file(&mutation->arena, mutation->file, &tree))
        return (struct bytes){0};
    change_tree(mutation, &tree);
    bool fits = !random_one_in(&mutation->random, 4); /* elements of fewer than eight bits take less */
    for (size_t i = 0; fits && i < tree.branches.count; i++)
        if (tree.branches.items[i]->kind == kind_of(MODEL_GRAPH, GRAPH_INITIALIZER))
            fit_raw_data(mutation, tree.branches.items[i]);
    return finish(&mutation->arena, &tree);
}
