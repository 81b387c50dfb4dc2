#include "aot/variants.h"

#include "backends/cpu/lower.h"

#include <string.h>

/* Enums of the kernels' parameters, by what their members start with. */
static const struct {
    const char *set, *prefix;
} ENUMS[] = {{"FUNCTIONS", "FUNCTION_"},   {"COMBINERS", "COMBINE_"}, {"STORAGES", "STORAGE_"},
             {"MASK_OPERATIONS", "MASK_"}, {"ROW_SOURCES", "ROWS_"},  {"SCALINGS", "SCALE_"}};

enum { MAX_MEMBERS = 32, ANY_HEIGHT = (2 << TILE_ROWS) - 2, WHOLE_PANEL = 1 };

struct shapes {
    unsigned winograd_tiles, heights, widths, integer_heights;
};

/* The first member is always in the set, since parameters that are zero are not printed. */
static void print_enum_set(const char *set, const char *prefix, struct scanner steps, struct text *text) {
    struct token members[MAX_MEMBERS];
    size_t count = 0;
    text_print(text, "#define USED_%s (1U", set);
    for (struct token token; count < MAX_MEMBERS && (token = next_token(&steps)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_NAME || token.length < strlen(prefix) ||
            memcmp(token.start, prefix, strlen(prefix)) != 0)
            continue;
        size_t i = 0;
        while (i < count && !tokens_equal(members[i], token))
            i++;
        if (i < count)
            continue;
        members[count++] = token;
        text_print(text, " | 1U << %.*s", (int)token.length, token.start);
    }
    text_print(text, ")\n");
}

static unsigned heights_of(struct tiling tiling) {
    return (tiling.taller_tiles ? 3U : 1U) << tiling.height;
}

static unsigned widths_of(const struct cpu_kernels *kernels, size_t columns) {
    size_t rest = columns % kernels->panel_width;
    return (columns >= kernels->panel_width ? WHOLE_PANEL : 0) | (rest ? 1U << divide_up(rest, kernels->lanes) : 0);
}

static void add_winograd(const struct cpu_kernels *kernels, const struct winograd_params *p, struct shapes *shapes) {
    shapes->winograd_tiles |= 1U << p->tile;
    shapes->widths |= widths_of(kernels, p->outputs);
    if (p->tiles >= p->task_tiles)
        shapes->heights |= heights_of(tiling_of(p->task_tiles));
    if (p->tiles % p->task_tiles)
        shapes->heights |= heights_of(tiling_of(p->tiles % p->task_tiles));
}

static void add_attention(const struct cpu_kernels *kernels, const struct attention_params *p, struct shapes *shapes) {
    if (!p->packs)
        return;
    shapes->heights |= ANY_HEIGHT;
    shapes->widths |= widths_of(kernels, round_up(p->keys, kernels->lanes)) | widths_of(kernels, p->width);
}

/* Each kernel that stands on a register tile has a case here. */
static void add_launch(const struct kernel_set *set, const struct launch *launch, struct shapes *shapes) {
    const struct cpu_kernels *kernels = set->floats;
    if (launch->kernel == kernels->gemm) {
        const struct gemm_params *p = launch->params;
        shapes->heights |= p->source == ROWS_TRANSPOSED_WINDOW ? ANY_HEIGHT : heights_of(p->tiling);
        shapes->widths |= widths_of(kernels, p->columns);
    } else if (launch->kernel == kernels->winograd) {
        add_winograd(kernels, launch->params, shapes);
    } else if (launch->kernel == kernels->winograd_pack) {
        shapes->winograd_tiles |= 1U << ((const struct winograd_pack_params *)launch->params)->tile;
    } else if (launch->kernel == kernels->depthwise_ring) {
        const struct depthwise_ring_params *p = launch->params;
        shapes->heights |= p->expansion_depth ? heights_of(tiling_of((size_t)p->across.input)) : 0;
        shapes->widths |= p->expansion_depth ? widths_of(kernels, p->channels) : 0;
    } else if (launch->kernel == kernels->banded) {
        shapes->widths |= widths_of(kernels, ((const struct banded_params *)launch->params)->outputs);
    } else if (launch->kernel == kernels->recurrence || launch->kernel == kernels->filter_gradient) {
        shapes->heights |= ANY_HEIGHT;
        shapes->widths |= launch->kernel == kernels->recurrence ? WHOLE_PANEL : ~0U;
    } else if (launch->kernel == kernels->attention) {
        add_attention(kernels, launch->params, shapes);
    } else if (launch->kernel == set->integers->gemm) {
        shapes->integer_heights |= heights_of(((const struct integer_gemm_params *)launch->params)->tiling);
    } else if (launch->kernel == set->integers->winograd) {
        shapes->integer_heights |= ANY_HEIGHT;
    }
}

void print_variants(const struct generation_request *request, struct scanner steps, struct text *text) {
    struct shapes shapes = {0};
    for (size_t i = 0; i < request->schedule->actions.count; i++) {
        const struct action *action = &request->schedule->actions.items[i];
        for (size_t j = 0; action->kind == ACTION_STEP && j < action->step->launches.count; j++)
            add_launch(request->target->backend->kernels, &action->step->launches.items[j], &shapes);
    }
    text_print(text, "/* The variants of the kernels that this model uses, a bit for each. */\n");
    for (size_t i = 0; i < COUNT_OF(ENUMS); i++)
        print_enum_set(ENUMS[i].set, ENUMS[i].prefix, steps, text);
    text_print(text,
               "#define USED_WINOGRAD_TILES 0x%xU\n#define USED_TILE_HEIGHTS 0x%xU\n#define USED_TILE_WIDTHS 0x%xU\n"
               "#define USED_INTEGER_TILE_HEIGHTS 0x%xU\n\n",
               shapes.winograd_tiles, shapes.heights, shapes.widths, shapes.integer_heights);
}
