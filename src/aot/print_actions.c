/* The body of a compiled model. */
#include "aot/generator.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <stdio.h>

void print_place(struct generator *generator, struct text *text, struct place place) {
    bool is_input = place.space == SPACE_INPUT;
    if (place.space == SPACE_NONE)
        text_print(text, "NULL");
    else if (place.space == SPACE_CONSTANT)
        text_print(text, "WEIGHTS + %zu",
                   weights_offset(generator, (struct bytes){place.address, place.length}) + place.offset);
    else if (place.space == SPACE_ARENA)
        text_print(text, "work + %zu", place.offset);
    else if (place.space == SPACE_SCRATCH)
        text_print(text, "kept + %zu", generator->request->schedule->rooms.items[place.index].offset + place.offset);
    else if (place.offset == 0)
        text_print(text, "%s_%zu", is_input ? "input" : "output", place.index);
    else
        text_print(text, "(%s_%zu + %zu", is_input ? "const char *)input" : "char *)output", place.index, place.offset);
}

void print_line(struct generator *generator, const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_print(&generator->steps, "\n%*s%s", 4 * generator->depth, "", line);
}

static void print_single(struct generator *generator, const struct located *single) {
    if (single->content) {
        text_print_integer(&generator->steps,
                           constant_integer(&(struct value){.type = single->type, .data = single->content}, 0));
        return;
    }
    text_print(&generator->steps, "*(%s%s *)(", single->place.space == SPACE_SCRATCH ? "" : "const ",
               c_type_of(single->type.dtype));
    print_place(generator, &generator->steps, single->place);
    text_print(&generator->steps, ")");
}

/* One end of a copy, which lies some rows further on if `counter` is given. */
static void print_end(struct generator *generator, struct place place, const struct located *counter, size_t bytes) {
    text_print(&generator->steps, counter ? "(char *)(" : "");
    print_place(generator, &generator->steps, place);
    if (counter) {
        text_print(&generator->steps, ") + %zu * (size_t)", bytes);
        print_single(generator, counter);
    }
    text_print(&generator->steps, ", ");
}

static void print_copy(struct generator *generator, const struct action *action) {
    size_t bytes = type_bytes(action->kind == ACTION_TAKE_ROW ? &action->to.type : &action->from.type);
    if (bytes == 0)
        return;
    print_line(generator, "memmove(");
    print_end(generator, action->to.place, action->kind == ACTION_PUT_ROW ? &action->counter : NULL, bytes);
    print_end(generator, action->from.place, action->kind == ACTION_TAKE_ROW ? &action->counter : NULL, bytes);
    text_print(&generator->steps, "%zu);", bytes);
}

static bool constant_indices_fit(struct place place, const struct type *type, int64_t extent) {
    bool fit = place.space == SPACE_CONSTANT;
    const struct value indices = {.type = *type, .data = fit ? (const char *)place.address + place.offset : NULL};
    for (size_t i = 0, count = shape_count(&type->shape); i < count && fit; i++)
        fit = check_index(constant_integer(&indices, i), extent, NULL) == ASSAY_OK;
    return fit;
}

static void print_index_guard(struct generator *generator, const struct action *action) {
    const struct step *step = action->step;
    const struct type *type = &step->node->inputs[step->indices.input]->type;
    struct place place = action_place(action, step->places[step->indices.input]);
    if (constant_indices_fit(place, type, step->indices.extent))
        return;
    print_line(generator, "if (!indices_fit(");
    print_place(generator, &generator->steps, place);
    text_print(&generator->steps, ", %zu, %zu, %" PRId64 "))", assay_dtype_size(type->dtype), shape_count(&type->shape),
               step->indices.extent);
    print_line(generator, "    return %d;", ASSAY_BAD_INPUT);
}

static bool same_place(struct place a, struct place b) {
    return a.space == b.space && a.index == b.index && a.offset == b.offset && a.address == b.address;
}

static void print_step(struct generator *generator, const struct action *action) {
    const struct step *step = action->step;
    const struct node *node = step->node;
    struct action view = {.kind = ACTION_COPY,
                          .from = {node->outputs[0]->type, action_place(action, step->places[0]), NULL},
                          .to = {.place = action_place(action, step->places[node->input_count])}};
    if (step->kind == STEP_VIEW ? same_place(view.from.place, view.to.place)
                                : step->kind == STEP_KERNELS && step->launches.count == 0)
        return;
    print_line(generator, "{ /* ");
    text_print_name(&generator->steps, node->source ? node->source->info.name : node->op->name);
    text_print(&generator->steps, ": %s, to %s %s */", step->kernel, assay_dtype_name(node->outputs[0]->type.dtype),
               shape_text(&node->outputs[0]->type.shape).text);
    generator->depth++;
    if (step->indices.extent)
        print_index_guard(generator, action);
    for (size_t i = 0; i < step->launches.count; i++)
        print_launch(generator, action, &step->launches.items[i]);
    if (step->kind == STEP_VIEW)
        print_copy(generator, &view);
    else if (step->kind == STEP_REFERENCE)
        print_reference_step(generator, action);
    generator->depth--;
    print_line(generator, "}");
}

static void print_if(struct generator *generator, const struct action *action) {
    print_line(generator, "if (");
    print_single(generator, &action->from);
    text_print(&generator->steps, ") {");
    generator->depth++;
}

static void print_else(struct generator *generator, const struct action *action) {
    (void)action;
    generator->depth--;
    print_line(generator, "} else {");
    generator->depth++;
}

static void print_loop(struct generator *generator, const struct action *action) {
    struct text *text = &generator->steps;
    bool has_limit = action->from.place.space != SPACE_NONE, has_condition = action->to.place.space != SPACE_NONE;
    print_line(generator, "for (");
    print_single(generator, &action->counter);
    text_print(text, " = 0; ");
    if (has_limit) {
        print_single(generator, &action->counter);
        text_print(text, " < ");
        print_single(generator, &action->from);
    }
    text_print(text, has_limit && has_condition ? " && " : "");
    if (has_condition)
        print_single(generator, &action->to);
    text_print(text, "; ++");
    print_single(generator, &action->counter);
    text_print(text, ") {");
    generator->depth++;
}

static void print_block_end(struct generator *generator, const struct action *action) {
    (void)action;
    generator->depth--;
    print_line(generator, "}");
}

static void print_failure(struct generator *generator, const struct action *action) {
    (void)action;
    print_line(generator, "return %d; /* this branch cannot run at these shapes */", ASSAY_BAD_INPUT);
}

void print_actions(struct generator *generator) {
    static void (*const PRINTERS[])(struct generator *, const struct action *) = {
        [ACTION_STEP] = print_step,    [ACTION_COPY] = print_copy,     [ACTION_TAKE_ROW] = print_copy,
        [ACTION_PUT_ROW] = print_copy, [ACTION_IF] = print_if,         [ACTION_ELSE] = print_else,
        [ACTION_LOOP] = print_loop,    [ACTION_END] = print_block_end, [ACTION_FAIL] = print_failure};
    const struct schedule *schedule = generator->request->schedule;
    generator->depth = 1;
    if (schedule->state.count) {
        print_line(generator, "if (*(uint64_t *)(kept + STATE_MARK) != STARTED) {");
        generator->depth++;
        for (size_t i = 0; i < schedule->state.count; i++) {
            struct located variable = schedule->state.items[i], initial = variable;
            initial.place = place_of_table(variable.content, type_bytes(&variable.type));
            print_copy(generator, &(struct action){.kind = ACTION_COPY, .from = initial, .to = variable});
        }
        print_line(generator, "*(uint64_t *)(kept + STATE_MARK) = STARTED;");
        print_block_end(generator, NULL);
    }
    for (size_t i = 0; i < schedule->actions.count && generator->status == ASSAY_OK; i++)
        PRINTERS[schedule->actions.items[i].kind](generator, &schedule->actions.items[i]);
}
