#include "verdicts.h"

#include "steps.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Where errors add up, one fault makes all that follows differ, and the first few tell the story. */
enum { FAULTS_DETAILED = 10, LONGEST_SAMPLE_NAME = 24 };

static void add_worst(struct json *entry, const assay_difference *difference) {
    struct json *list = add_array(entry, "worst");
    for (size_t i = 0; i < difference->worst_count; i++) {
        const assay_wrong_element *element = &difference->worst[i];
        struct json *item = add_object(list, NULL), *index = add_array(item, "index");
        for (int axis = 0; axis < difference->shape.rank; axis++)
            add_integer(index, NULL, element->index[axis]);
        add_real(item, "actual", element->actual);
        add_real(item, "expected", element->expected);
        add_real(item, "allowed", element->allowed);
    }
}

/* Two hexadecimal digits for each, since a number would take a line. */
static const char *cells_string(const uint8_t *cells, int count) {
    char *digits = keep(2 * (size_t)count + 1, 1);
    for (size_t i = 0; i < (size_t)count; i++)
        (void)snprintf(digits + 2 * i, 3, "%02x", cells[i]);
    return digits;
}

static void add_map_axis(struct json *map, const char *key, const assay_map_axis *axis) {
    if (axis->cells == 0)
        return;
    struct json *entry = add_object(map, key);
    add_integer(entry, "axis", axis->axis);
    add_integer(entry, "span", axis->span);
}

static void add_map_and_histogram(struct json *entry, const assay_difference *difference) {
    const assay_error_map *map = &difference->map;
    struct json *object = add_object(entry, "map");
    add_shape(object, "shape", &difference->shape);
    add_integer(object, "channel_axis", map->channel_axis);
    add_map_axis(object, "rows", &map->rows);
    add_map_axis(object, "columns", &map->columns);
    add_map_axis(object, "across", &map->across);
    struct json *plane = add_array(object, "plane");
    for (int row = 0; row < map->rows.cells; row++)
        add_string(plane, NULL, cells_string(map->plane[row], map->columns.cells));
    add_string(object, "strip", cells_string(map->strip, map->across.cells));

    struct json *histogram = add_array(entry, "histogram");
    for (size_t bin = 0; bin < ASSAY_HISTOGRAM_BINS; bin++)
        add_integer(histogram, NULL, (int64_t)difference->histogram[bin]);
}

struct json *add_verdict(struct json *array, const assay_step_verdict *verdict) {
    const assay_difference *difference = verdict->difference;
    struct json *entry = verdict->step ? add_step(array, verdict->step) : add_object(array, NULL);
    if (!verdict->step) {
        add_string(add_array(entry, "nodes"), NULL, verdict->tensor);
        add_string(entry, "kernel", "");
    }
    add_string(entry, "verdict", difference->agrees ? "pass" : "fail");
    add_string(entry, "tensor", verdict->tensor);
    add_real(entry, "max_error", difference->max_error);
    add_real(entry, "max_ratio", difference->max_ratio);
    return entry;
}

void add_difference(struct json *entry, const assay_difference *difference) {
    add_bool(entry, "comparable", difference->comparable);
    add_integer(entry, "count", (int64_t)difference->count);
    add_integer(entry, "differing", (int64_t)difference->differing);
    add_integer(entry, "not_finite", (int64_t)difference->not_finite);
    add_string(entry, "where", difference->where);
    add_worst(entry, difference);
    if (entry && difference->differing > 0)
        add_map_and_histogram(entry, difference);
}

struct json *add_fault(struct json *faults, size_t index, const assay_step_verdict *verdict) {
    struct json *entry = add_verdict(faults, verdict);
    add_integer(entry, "step", (int64_t)index);
    add_difference(entry, verdict->difference);
    return entry;
}

static void table_outcome(struct table *table, const assay_difference *difference) {
    table_cell(table, difference->agrees ? GREEN : RED, difference->agrees ? "pass" : "FAIL");
}

static const char *share_of_bound(const assay_difference *difference) {
    double ratio = difference->max_ratio;
    if (!difference->comparable)
        return "mismatch";
    if (difference->not_finite)
        return "not finite";
    if (difference->agrees && difference->max_error == 0)
        return "exact";
    if (!isfinite(ratio))
        return "not exact";
    if (ratio < 10)
        return text("%.1f%%", 100 * ratio);
    return text(ratio < 1e6 ? "%.0f times" : "%.0e times", ratio);
}

const char *index_string(const assay_difference *difference, const assay_wrong_element *element) {
    const char *index = "";
    for (int axis = 0; axis < difference->shape.rank; axis++)
        index = text("%s%s%" PRId64, index, axis ? ", " : "", element->index[axis]);
    return text("[%s]", index);
}

static void print_worst(const assay_difference *difference) {
    struct table table = {.alignment = "lrrrr"};
    table_titles(&table, (const char *[]){"worst at", "actual", "expected", "error", "allowed"});
    for (size_t i = 0; i < difference->worst_count; i++) {
        const assay_wrong_element *element = &difference->worst[i];
        table_cell(&table, PLAIN, index_string(difference, element));
        table_cell(&table, PLAIN, text("%.9g", element->actual));
        table_cell(&table, PLAIN, text("%.9g", element->expected));
        table_cell(&table, PLAIN, text("%.3g", fabs(element->actual - element->expected)));
        table_cell(&table, PLAIN, text("%.3g", element->allowed));
    }
    end_line();
    table_print(&table);
}

void print_fault(const assay_step_verdict *verdict, const assay_step_info *culprit) {
    const assay_difference *difference = verdict->difference;
    struct table table = {.alignment = "ll"};
    if (culprit) {
        for (size_t i = 0; i < culprit->node_count; i++)
            table_pair(&table, i ? "" : "nodes", text("%s (%s)", culprit->nodes[i]->name, culprit->nodes[i]->op_type));
        table_pair(&table, "kernel", culprit->kernel);
    }
    table_pair(&table, "tensor",
               text("%s, %s", verdict->tensor ? verdict->tensor : "unnamed", shape_string(&difference->shape)));
    if (difference->comparable)
        table_pair(&table, "differ",
                   text("%" PRIu64 " of %s%s", difference->differing, counted(difference->count, "element"),
                        difference->not_finite ? text(", %" PRIu64 " NaN or infinite", difference->not_finite) : ""));
    table_pair(&table, difference->comparable ? "where" : "mismatch", difference->where);
    table_print(&table);
    if (difference->worst_count > 0)
        print_worst(difference);
}

static void add_sample(struct json *entry, const char *sample) {
    if (sample)
        add_string(entry, "sample", sample);
}

static size_t report_faults(const assay_step_verdict *const *verdicts, size_t count, bool of_steps,
                            const char *const *samples, struct json *json) {
    struct json *faults = add_array(json, "faults"), *steps = add_array(json, "steps");
    size_t fault_count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *sample = samples ? samples[i] : NULL;
        add_sample(add_verdict(steps, verdicts[i]), sample);
        if (verdicts[i]->difference->agrees)
            continue;
        add_sample(add_fault(faults, i, verdicts[i]), sample);
        if (++fault_count > FAULTS_DETAILED)
            continue;
        say_heading(of_steps ? "Fault in step %zu%s" : "Output %zu differs%s", of_steps ? i + 1 : i,
                    sample ? text(", at its worst on %s", sample) : "");
        print_fault(verdicts[i], of_steps ? verdicts[i]->step : NULL);
    }
    if (fault_count > FAULTS_DETAILED)
        say_heading("... and %s, which --json details", counted(fault_count - FAULTS_DETAILED, "more fault"));
    return fault_count;
}

size_t report_step_verdicts(const assay_step_verdict *const *verdicts, size_t count, const char *const *samples,
                            struct json *json) {
    struct table table = {.alignment = samples ? "lrlllrl" : "lrlllr"};
    table_titles(&table, (const char *[]){"", "step", "operator", "node", "kernel", "error/bound", "worst sample"});
    for (size_t i = 0; i < count; i++) {
        const assay_difference *difference = verdicts[i]->difference;
        table_outcome(&table, difference);
        table_step(&table, i, verdicts[i]->step);
        table_cell(&table, difference->agrees ? PLAIN : RED, share_of_bound(difference));
        if (samples)
            table_cell(&table, DIM, difference->max_ratio > 0 ? shortened(samples[i], LONGEST_SAMPLE_NAME) : "");
    }
    if (count > 0) {
        say_heading("Steps");
        table_print(&table);
    }
    return report_faults(verdicts, count, true, samples, json);
}

size_t report_output_verdicts(const assay_step_verdict *verdicts, size_t count, struct json *json) {
    const assay_step_verdict **pointers = keep(count, sizeof(const assay_step_verdict *));
    struct table table = {.alignment = "lrllrr"};
    table_titles(&table, (const char *[]){"", "output", "name", "shape", "largest error", "error/bound"});
    for (size_t i = 0; i < count; i++) {
        const assay_difference *difference = verdicts[i].difference;
        pointers[i] = &verdicts[i];
        table_outcome(&table, difference);
        table_cell(&table, DIM, text("%zu", i));
        table_cell(&table, PLAIN, verdicts[i].tensor);
        table_cell(&table, PLAIN, shape_string(&difference->shape));
        table_cell(&table, PLAIN, difference->comparable ? text("%.3g", difference->max_error) : "");
        table_cell(&table, difference->agrees ? PLAIN : RED, share_of_bound(difference));
    }
    add_bool(json, "outputs_only", true);
    say_heading("Outputs");
    table_print(&table);
    return report_faults(pointers, count, false, NULL, json);
}

enum exit_code conclude(size_t faults, size_t count, const char *noun, const char *oracle, const char *rule,
                        struct json *json) {
    add_string(json, "verdict", faults ? "fail" : "pass");
    add_string(json, "rule", rule);
    const char *summary =
        faults ? text("%zu of %s differ%s from %s by more than %s.", faults, counted(count, noun),
                      faults == 1 ? "s" : "", oracle, rule)
               : text("%s agree%s with %s within %s.", counted(count, noun), count == 1 ? "s" : "", oracle, rule);
    add_string(json, "summary", summary);
    say(faults ? RED : GREEN, "%s", faults ? "FAIL" : "PASS");
    say_line(": %s", summary);
    return faults ? EXIT_DIFFERENT : EXIT_DONE;
}
