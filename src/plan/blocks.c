#include "plan/blocks.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

/* Blocks that may collide are found through buckets of this many steps, which keeps deep graphs linear. */
enum { STEPS_PER_BUCKET = 32 };
/* Where thousands are alive at once, looking for gaps is quadratic all the same. So that gets an allowance of looks at
 * another block, which the largest blocks use first. Sorting one counts for several looks. */
enum { LOOKS_IN_ALL = 1 << 24, LOOKS_PER_BLOCK = 256, LOOKS_PER_RIVAL = 8 };

struct placer {
    struct block_list *buckets;
    struct block **spare; /* room for all blocks */
    size_t looks;
    size_t bytes;
};

static int compare_sizes(size_t a, size_t b) {
    return (a > b) - (a < b);
}

static int earliest_start_first(const void *a, const void *b) {
    return compare_sizes((*(struct block *const *)a)->first_step, (*(struct block *const *)b)->first_step);
}

static int earliest_end_first(const void *a, const void *b) {
    return compare_sizes((*(struct block *const *)a)->last_step, (*(struct block *const *)b)->last_step);
}

static int largest_first(const void *a, const void *b) {
    int order = compare_sizes((*(struct block *const *)b)->bytes, (*(struct block *const *)a)->bytes);
    return order ? order : earliest_start_first(a, b);
}

static int lowest_first(const void *a, const void *b) {
    return compare_sizes((*(struct block *const *)a)->place.offset, (*(struct block *const *)b)->place.offset);
}

/* The lowest gap between the blocks that are already placed and alive at the same time. */
static size_t find_gap(struct placer *placer, const struct block *block) {
    struct block **rivals = placer->spare;
    size_t count = 0;
    for (size_t b = block->first_step / STEPS_PER_BUCKET; b <= block->last_step / STEPS_PER_BUCKET; b++) {
        const struct block_list *bucket = &placer->buckets[b];
        placer->looks += LOOKS_PER_RIVAL + bucket->count;
        for (size_t i = 0; i < bucket->count; i++) {
            struct block *other = bucket->items[i];
            if (other->seen_by != block && other->first_step <= block->last_step &&
                block->first_step <= other->last_step)
                rivals[count++] = other;
            other->seen_by = block;
        }
    }
    placer->looks += LOOKS_PER_RIVAL * count;
    qsort(rivals, count, sizeof(struct block *), lowest_first);
    size_t offset = 0;
    for (size_t i = 0; i < count && offset + block->bytes > rivals[i]->place.offset; i++)
        offset = max_size(offset, rivals[i]->place.offset + rivals[i]->bytes);
    return offset;
}

static bool place_in_gap(struct placer *placer, struct block *block, struct arena *scratch) {
    block->place.offset = find_gap(placer, block);
    placer->bytes = max_size(placer->bytes, block->place.offset + block->bytes);
    for (size_t b = block->first_step / STEPS_PER_BUCKET; b <= block->last_step / STEPS_PER_BUCKET; b++)
        if (!LIST_PUSH(scratch, &placer->buckets[b], block))
            return false;
    return true;
}

/* The first block and those of over half its size take turns in equal cells at the arena's end. Returns how many. */
static size_t place_in_cells(struct placer *placer, struct block **blocks, size_t most) {
    size_t cell = blocks[0]->bytes, count = 1;
    while (count < most && blocks[count]->bytes > cell / 2)
        count++;
    struct block **next_to_end = memcpy(placer->spare, blocks, count * sizeof(struct block *));
    qsort(next_to_end, count, sizeof(struct block *), earliest_end_first);
    qsort(blocks, count, sizeof(struct block *), earliest_start_first);
    for (size_t i = 0; i < count; i++)
        if ((*next_to_end)->last_step < blocks[i]->first_step) {
            blocks[i]->place.offset = (*next_to_end++)->place.offset;
        } else {
            blocks[i]->place.offset = placer->bytes;
            placer->bytes += cell;
        }
    return count;
}

bool blocks_place(struct block_list blocks, size_t step_count, struct arena *scratch, size_t *arena_bytes) {
    size_t count = 0, placed = 0;
    for (size_t i = 0; i < blocks.count; i++)
        if (blocks.items[i]->place.space == SPACE_ARENA && blocks.items[i]->bytes > 0)
            blocks.items[count++] = blocks.items[i];
    struct placer placer = {.buckets = ARENA_ARRAY(scratch, struct block_list, step_count / STEPS_PER_BUCKET + 1),
                            .spare = ARENA_ARRAY(scratch, struct block *, count)};
    if (!placer.buckets || !placer.spare)
        return false;
    if (count > 1)
        qsort(blocks.items, count, sizeof(struct block *), largest_first);
    for (; placed < count && placer.looks < LOOKS_IN_ALL + LOOKS_PER_BLOCK * count; placed++)
        if (!place_in_gap(&placer, blocks.items[placed], scratch))
            return false;
    while (placed < count)
        placed += place_in_cells(&placer, blocks.items + placed, count - placed);
    *arena_bytes = placer.bytes;
    return true;
}
