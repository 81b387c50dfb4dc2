#include "steps.h"

#include <string.h>

enum { LONGEST_NAME = 44 };

void table_step(struct table *table, size_t index, const assay_step_info *step) {
    const assay_node_info *node = step->main_node || step->node_count == 0 ? step->main_node : step->nodes[0];
    const char *output = step->output_name ? shortened(step->output_name, LONGEST_NAME) : "layout";
    table_cell(table, DIM, text("%zu", index + 1));
    table_cell(table, PLAIN, node ? shortened(node->op_type, LONGEST_NAME) : "");
    if (node)
        table_cell(table, PLAIN,
                   text("%s%s", shortened(node->name, LONGEST_NAME),
                        step->node_count > 1 ? text(" +%zu", step->node_count - 1) : ""));
    else
        table_cell(table, DIM, text("(%s)", output));
    bool needs_mark = step->on_reference && !strstr(step->kernel, "reference");
    table_cell(table, step->on_reference || step->on_host ? YELLOW : PLAIN,
               text("%s%s%s", step->kernel, needs_mark ? " (reference)" : "", step->on_host ? " (host)" : ""));
}

struct json *add_step(struct json *array, const assay_step_info *step) {
    struct json *entry = add_object(array, NULL);
    struct json *nodes = add_array(entry, "nodes"), *operators = add_array(entry, "operators");
    for (size_t i = 0; i < step->node_count; i++) {
        add_string(nodes, NULL, step->nodes[i]->name);
        add_string(operators, NULL, step->nodes[i]->op_type);
    }
    add_string(entry, "main_node", step->main_node ? step->main_node->name : NULL);
    add_string(entry, "kernel", step->kernel);
    add_bool(entry, "on_reference", step->on_reference);
    add_bool(entry, "on_host", step->on_host);
    add_string(entry, "output", step->output_name);
    add_string(entry, "dtype", assay_dtype_name(step->output_dtype));
    add_shape(entry, "shape", &step->output_shape);
    add_real(entry, "flops", step->flops);
    return entry;
}

static void fallbacks_count(struct fallbacks *fallbacks, const assay_step_info *step) {
    fallbacks->on_reference += step->on_reference;
    fallbacks->on_host += step->on_host;
}

struct fallbacks fallbacks_of(const assay_profile *plan) {
    struct fallbacks fallbacks = {.is_partial = !plan->complete};
    for (size_t i = 0; i < plan->step_count; i++)
        fallbacks_count(&fallbacks, plan->steps[i]->step);
    return fallbacks;
}

struct fallbacks fallbacks_in(const assay_report *report) {
    struct fallbacks fallbacks = {0};
    for (size_t i = 0; i < report->step_count; i++)
        fallbacks_count(&fallbacks, report->steps[i]->step);
    return fallbacks;
}

void note_fallbacks(struct fallbacks fallbacks, const char *device, struct json *json) {
    if (device) {
        add_integer(json, "host_steps", (int64_t)fallbacks.on_host);
        if (fallbacks.on_host)
            say(YELLOW, "The host, not the device, runs %s.", counted(fallbacks.on_host, "step"));
        else if (!fallbacks.is_partial)
            say(PLAIN, "No step runs on the host.");
        if (fallbacks.is_partial)
            say(YELLOW, "%sSteps that depend on the data may run on the host; `assay verify` counts them.",
                fallbacks.on_host ? " " : "");
        end_line();
    }
    if (fallbacks.on_reference) {
        say(YELLOW, "The reference implementation, not a fast kernel, runs %s.",
            counted(fallbacks.on_reference, "step"));
        end_line();
    }
}

void note_device_fallbacks(struct job *job, struct json *json) {
    const char *device = assay_session_describe(job->session)->device;
    if (!device)
        return;
    assay_profile *plan;
    job_check(job, assay_session_profile(job->session, 0, &plan, &job->error));
    if (!plan->complete) {
        assay_profile_free(plan);
        job_check(job, assay_session_profile(job->session, 1, &plan, &job->error));
    }
    note_fallbacks(fallbacks_of(plan), device, json);
    assay_profile_free(plan);
}
