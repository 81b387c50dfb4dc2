/* assay inspect */
#include "job.h"
#include "steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For the error's one line; the table has them all. */
enum { OPERATORS_NAMED = 50, LONGEST_OPERATOR = 200 };

static void report_values(const char *title, const char *key, const assay_value_info *const *values, size_t count,
                          struct json *json) {
    static const char *const CONTAINERS[] = {"tensor", "sequence", "optional", "optional sequence"};
    struct json *list = add_array(json, key);
    struct table table = {.alignment = "lll"};
    for (size_t i = 0; i < count; i++) {
        const assay_value_info *value = values[i];
        table_cell(&table, PLAIN, value->name);
        table_cell(&table, PLAIN,
                   value->container ? text("%s of %s", CONTAINERS[value->container], assay_dtype_name(value->dtype))
                                    : assay_dtype_name(value->dtype));
        table_cell(&table, PLAIN, declared_shape_string(value));
        struct json *entry = add_tensor_type(list, value->name, value->dtype, &value->shape);
        if (value->container != ASSAY_PLAIN_TENSOR)
            add_string(entry, "container", CONTAINERS[value->container]);
        struct json *names = add_array(entry, "dim_names");
        for (int axis = 0; axis < value->shape.rank; axis++)
            add_string(names, NULL, value->dim_names[axis]);
    }
    say_heading("%s", title);
    table_print(&table);
}

/* Nodes of one operator that are all supported, or all unsupported for the same reason. */
struct group {
    const assay_node_info *first;
    size_t count, position;
};

static int compare_kinds(const struct group *a, const struct group *b, bool by_reason) {
    int order = strcmp(a->first->op_type, b->first->op_type);
    return order || !by_reason ? order : strcmp(a->first->unsupported, b->first->unsupported);
}

static int compare_positions(const struct group *a, const struct group *b) {
    return (a->position > b->position) - (a->position < b->position);
}

static int by_operator(const void *a, const void *b) {
    int order = compare_kinds(a, b, false);
    return order ? order : compare_positions(a, b);
}

static int by_operator_and_reason(const void *a, const void *b) {
    int order = compare_kinds(a, b, true);
    return order ? order : compare_positions(a, b);
}

static int commonest_first(const void *left, const void *right) {
    const struct group *a = left, *b = right;
    if (a->count == b->count)
        return by_operator(a, b);
    return a->count > b->count ? -1 : 1;
}

/* All nodes by operator, or the unsupported ones by operator and reason. */
static struct group *group_nodes(const assay_model_info *model, bool unsupported, size_t *group_count) {
    struct group *groups = keep(model->node_count, sizeof *groups);
    size_t count = 0;
    for (size_t i = 0; i < model->node_count; i++)
        if (!unsupported || model->nodes[i]->unsupported)
            groups[count++] = (struct group){model->nodes[i], 1, i};
    qsort(groups, count, sizeof *groups, unsupported ? by_operator_and_reason : by_operator);
    *group_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (*group_count > 0 && compare_kinds(&groups[*group_count - 1], &groups[i], unsupported) == 0)
            groups[*group_count - 1].count++;
        else
            groups[(*group_count)++] = groups[i];
    }
    return groups;
}

static void report_operators(const assay_model_info *model, struct json *json) {
    size_t count;
    struct group *groups = group_nodes(model, false, &count);
    qsort(groups, count, sizeof *groups, commonest_first);
    add_integer(json, "node_count", (int64_t)model->node_count);
    struct json *operators = add_object(json, "operators");
    struct table table = {.alignment = "rl"};
    for (size_t i = 0; i < count; i++) {
        table_cell(&table, PLAIN, text("%zu", groups[i].count));
        table_cell(&table, PLAIN, groups[i].first->op_type);
        add_integer(operators, groups[i].first->op_type, (int64_t)groups[i].count);
    }
    say_heading("Operators (%s)", counted(model->node_count, "node"));
    table_print(&table);
}

/* Returns the operators' names as a list, or NULL if all are supported. */
static const char *report_unsupported(const assay_model_info *model, struct json *json) {
    size_t count;
    const struct group *groups = group_nodes(model, true, &count);
    struct json *operators = add_array(json, "unsupported"), *nodes = add_array(json, "unsupported_nodes");
    struct table table = {.alignment = "lll"};
    struct listing names = {.most = OPERATORS_NAMED};
    for (size_t i = 0; i < count; i++) {
        const assay_node_info *node = groups[i].first;
        table_cell(&table, RED, node->op_type);
        table_cell(&table, PLAIN,
                   text("%s%s", node->name, groups[i].count > 1 ? text(" +%zu", groups[i].count - 1) : ""));
        table_cell(&table, PLAIN, node->unsupported);
        if (i == 0 || compare_kinds(&groups[i - 1], &groups[i], false) != 0) {
            add_string(operators, NULL, node->op_type);
            listing_add(&names, shortened(node->op_type, LONGEST_OPERATOR));
        }
    }
    for (size_t i = 0; i < model->node_count; i++) {
        struct json *entry = model->nodes[i]->unsupported ? add_object(nodes, NULL) : NULL;
        add_string(entry, "name", model->nodes[i]->name);
        add_string(entry, "operator", model->nodes[i]->op_type);
        add_string(entry, "reason", model->nodes[i]->unsupported);
    }
    if (count > 0)
        say_heading("Unsupported");
    table_print(&table);
    return count ? listing_string(&names) : NULL;
}

static void write_to_stream(void *stream, const char *piece, size_t length) {
    if (fwrite(piece, 1, length, stream) != length)
        quit_out_of_memory();
}

/* Gathered first, because a piece may end within a character. */
static void report_graph(struct job *job, assay_graph_style style, const char *key, struct json *json) {
    char *listing;
    size_t length;
    FILE *stream = open_memstream(&listing, &length);
    if (!stream)
        quit_out_of_memory();
    check(assay_model_print(job->model, style, write_to_stream, stream, &job->error), &job->error);
    if (fclose(stream) != 0 || !listing)
        quit_out_of_memory();
    say_block(listing);
    add_string(json, key, listing);
    free(listing);
}

static void report_plan(const assay_profile *plan, struct json *json) {
    struct json *steps = add_array(json, "steps");
    struct table table = {.alignment = "rllllr"};
    table_titles(&table, (const char *[]){"step", "operator", "node", "kernel", "result", "arithmetic"});
    for (size_t i = 0; i < plan->step_count; i++) {
        const assay_step_info *step = plan->steps[i]->step;
        table_step(&table, i, step);
        table_cell(&table, PLAIN,
                   text("%s %s", assay_dtype_name(step->output_dtype), shape_string(&step->output_shape)));
        table_cell(&table, PLAIN, step->flops > 0 ? flops_string(step->flops) : "");
        add_step(steps, step);
    }
    say_heading("Plan");
    table_print(&table);
}

static void report_needs(const struct job *job, const assay_profile *plan, struct json *json) {
    struct engine engine = engine_of(job->session);
    struct table table = {.alignment = "ll"};
    struct json *shapes = add_array(json, "planned_inputs");
    for (size_t i = 0; i < job->info->input_count; i++) {
        const struct input *input = &job->inputs[i];
        const assay_tensor *tensor = input->tensor;
        bool assumed = input_shape_is_assumed(input);
        add_bool(add_tensor_type(shapes, input->info->name, tensor->dtype, &tensor->shape), "assumed", assumed);
        if (assumed || input->shape_given || input->file)
            table_pair(&table, assumed ? "assuming" : "for",
                       text("%s=%s%s", input->info->name, shape_string(&tensor->shape),
                            assumed ? " (choose with --shape or -i)" : ""));
    }
    table_pair(&table, "arithmetic", text("%s in %s", flops_string(plan->flops), counted(plan->step_count, "step")));
    table_pair(&table, "arena", bytes_string(plan->arena_bytes));
    table_pair(&table, "outputs", bytes_string(plan->output_bytes));
    table_pair(&table, "packed weights", bytes_string(plan->packed_bytes));
    say_heading("A run on %s (%s)", engine.backend, engine_string(engine));
    table_print(&table);
    if (!plan->complete)
        say_line("  Later steps depend on the data, and are not counted.");

    add_engine(json, engine);
    add_real(json, "flops", plan->flops);
    add_integer(json, "arena_bytes", (int64_t)plan->arena_bytes);
    add_integer(json, "output_bytes", (int64_t)plan->output_bytes);
    add_integer(json, "packed_bytes", (int64_t)plan->packed_bytes);
    add_bool(json, "complete", plan->complete);
}

/* A model that fails on a shape which we guessed is none the worse for it. */
static void plan_and_report(struct job *job, struct json *json) {
    assay_profile *plan = NULL;
    job_blank_large_inputs(job);
    assay_status status = job_invent_inputs(job);
    if (status == ASSAY_OK)
        status = job_create_session(job, job->settings->backend, &job->session);
    if (status == ASSAY_OK)
        status = assay_session_profile(job->session, 0, &plan, &job->error);
    if (job_suspect_guess(job, status) && !job->settings->plan) {
        warn("no plan was made, since open dimensions need --shape or -i: %s", job->error.message);
        return;
    }
    job_check(job, status);
    if (plan) {
        report_needs(job, plan, json);
        if (job->settings->plan)
            report_plan(plan, json);
        if (assay_session_describe(job->session)->device) {
            end_line();
            note_fallbacks(fallbacks_of(plan), assay_session_describe(job->session)->device, json);
        }
    }
    assay_profile_free(plan);
}

static enum exit_code inspect(const struct settings *settings, struct json *json) {
    struct job job;
    job_open(&job, settings, !settings->dot);
    if (settings->dot) {
        report_graph(&job, ASSAY_GRAPH_DOT, "dot", json);
        silence_results();
    }
    job_read_inputs(&job);
    const assay_model_info *model = job.info;
    say(BOLD, "%s", job.path);
    say_line(": %s%s%s, with %s of weights", model->format, *model->producer ? " from " : "", model->producer,
             bytes_string(model->weight_bytes));
    add_string(json, "model", job.path);
    add_string(json, "format", model->format);
    add_string(json, "producer", model->producer);
    add_integer(json, "weight_bytes", (int64_t)model->weight_bytes);
    add_string(json, "arena_bytes", NULL); /* until there is a plan */
    report_values("Inputs", "inputs", model->inputs, model->input_count, json);
    report_values("Outputs", "outputs", model->outputs, model->output_count, json);
    report_operators(model, json);

    const char *unsupported = report_unsupported(model, json);
    if (unsupported) {
        report_error("%s: the model cannot run, since these operators are unsupported: %s", job.path, unsupported);
    } else if (!settings->dot || json) {
        if (settings->graph) {
            say_heading("Graph");
            report_graph(&job, ASSAY_GRAPH_TEXT, "graph", json);
        }
        plan_and_report(&job, json);
    }
    job_close(&job);
    return unsupported ? EXIT_BAD_INPUT : EXIT_DONE;
}

const struct command inspect_command = {
    .name = "inspect",
    .bit = INSPECT,
    .summary = "describe a model: inputs, outputs, operators, arithmetic and memory",
    .description = "Describes the model and plans a run without making one. Lists all that is unsupported, and\n"
                   "exits 2 if there is any.\n",
    .examples = "  assay inspect model.onnx\n"
                "  assay inspect model.onnx --shape input=1x3x320x320 --plan\n"
                "  assay inspect model.onnx --dot | dot -Tsvg > model.svg\n",
    .execute = inspect,
};
