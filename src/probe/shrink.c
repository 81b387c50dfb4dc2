/* One shrinker serves every operator: it knows scripts, and nothing of what their numbers mean. */
#include "probe/script.h"

#include <string.h>

static size_t record_total(const struct record *record) {
    size_t total = 0;
    for (size_t i = 0; i < record->count; i++)
        total += (size_t)record->values[i];
    return total;
}

static size_t script_total(const struct script *script) {
    size_t total = record_total(&script->outline);
    for (size_t i = 0; i < script->layer_count; i++)
        total += record_total(&script->layers[i]);
    return total;
}

static size_t blanked_elements(const struct script *script) {
    size_t count = 0;
    for (size_t i = 0; i < script->blank_count; i++)
        count += script->blanks[i].end - script->blanks[i].first;
    return count;
}

bool is_simpler(const struct generated *a, const struct generated *b) {
    if (a->node_count != b->node_count)
        return a->node_count < b->node_count;
    if (a->element_count != b->element_count)
        return a->element_count < b->element_count;
    if (script_total(&a->script) != script_total(&b->script))
        return script_total(&a->script) < script_total(&b->script);
    return blanked_elements(&a->script) > blanked_elements(&b->script);
}

static bool accepts(struct shrinker *shrinker, const struct script *script) {
    return shrinker->trials_left > 0 && shrinker->attempt(shrinker, script);
}

static bool drop_layers(struct shrinker *shrinker, size_t first, size_t end) {
    struct script script = shrinker->best->script;
    if (first >= end || end > script.layer_count)
        return false;
    memmove(&script.layers[first], &script.layers[end], (script.layer_count - end) * sizeof *script.layers);
    script.layer_count -= end - first;
    return accepts(shrinker, &script);
}

static bool drop_any_layers(struct shrinker *shrinker) {
    bool progressed = false;
    for (size_t kept = 1; kept < shrinker->best->script.layer_count; kept++)
        progressed |= drop_layers(shrinker, kept, shrinker->best->script.layer_count);
    for (size_t end = shrinker->best->script.layer_count; end-- > 1;)
        progressed |= drop_layers(shrinker, 0, end);
    for (size_t layer = shrinker->best->script.layer_count; layer-- > 0;)
        progressed |= drop_layers(shrinker, layer, layer + 1);
    return progressed;
}

/* Record 0 is the outline. A fault seldom depends on a size monotonically, so this is no bisection. */
static bool lower_choice(struct shrinker *shrinker, size_t record, size_t index) {
    struct script script = shrinker->best->script;
    struct record *changed = record ? &script.layers[record - 1] : &script.outline;
    if (record > script.layer_count || index >= changed->count)
        return false;
    int32_t value = changed->values[index], tried = -1;
    const int32_t candidates[] = {0, 1, 2, 3, value / 8, value / 2, value - 16, value - 8, value - 2, value - 1};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (candidates[i] <= tried || candidates[i] >= value)
            continue;
        tried = changed->values[index] = candidates[i];
        if (accepts(shrinker, &script))
            return true;
    }
    return false;
}

static bool lower_choices(struct shrinker *shrinker) {
    bool progressed = false;
    for (size_t record = 0; record <= shrinker->best->script.layer_count; record++)
        for (size_t index = 0; index < MAX_CHOICES; index++)
            while (lower_choice(shrinker, record, index))
                progressed = true;
    return progressed;
}

/* Goes through the data from left to right, so a blank can only join the last one. */
static void blank_data(struct shrinker *shrinker, size_t first, size_t end) {
    struct script script = shrinker->best->script;
    if (script.blank_count > 0 && script.blanks[script.blank_count - 1].end == first)
        script.blanks[script.blank_count - 1].end = end;
    else if (script.blank_count < MAX_BLANKS)
        script.blanks[script.blank_count++] = (struct blank){first, end};
    else
        return;
    if (accepts(shrinker, &script) || end - first < 2 || shrinker->trials_left == 0)
        return;
    blank_data(shrinker, first, first + (end - first) / 2);
    blank_data(shrinker, first + (end - first) / 2, end);
}

void shrink(struct shrinker *shrinker) {
    while (drop_any_layers(shrinker) || lower_choices(shrinker))
        continue;
    if (shrinker->best->script.blank_count == 0)
        blank_data(shrinker, 0, shrinker->best->element_count);
}
