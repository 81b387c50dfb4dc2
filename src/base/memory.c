#include "base/memory.h"

#include "base/arithmetic.h"
#include "base/budget.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, SMALLEST_BLOCK = 16 << 10, LARGEST_SHARED_BLOCK = 8 << 20, OBJECT_ALIGNMENT = 16 };
/* From this size on, clearing a whole huge page takes no longer than the faults of small ones. */
enum { WORTH_A_HUGE_PAGE = 128 << 10 };
/* Pages that nothing has touched cost nothing, whereas the end of each block wastes part of one. */
enum { HUGE_BLOCK = 32 << 20 };
/* Under a limit they do count, so no block that is still to be filled takes more than this part of it. */
enum { BLOCKS_IN_A_LIMIT = 32 };

/* AddressSanitizer sees an overrun, and a test can refuse each request, only if every object has a block of its own. */
#ifdef ASSAY_UNSHARED_BLOCKS
static const bool share_blocks = false;
#else
static const bool share_blocks = true;
#endif

static void *system_allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    bool huge = bytes >= HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : alignment, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    /* Weights are streamed once per run; with small pages each 4 KB of them costs a TLB miss. Only advice. */
    if (huge)
        (void)madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return memory;
}

static void system_release(void *user, void *memory) {
    (void)user;
    free(memory);
}

const assay_allocator system_allocator = {.allocate = system_allocate, .release = system_release};

void *memory_allocate(const assay_allocator *allocator, size_t bytes) {
    return bytes > SIZE_MAX / 2 ? NULL : allocator->allocate(allocator->user, max_size(bytes, 1), CACHE_LINE);
}

void memory_release(const assay_allocator *allocator, void *memory) {
    if (memory)
        allocator->release(allocator->user, memory);
}

static size_t within_limit(const assay_allocator *allocator, size_t block_size) {
    size_t limit = budget_limit(allocator);
    return limit ? min_size(block_size, limit / BLOCKS_IN_A_LIMIT) : block_size;
}

static bool is_worth_huge_pages(const assay_allocator *allocator, size_t bytes) {
    return share_blocks && bytes >= WORTH_A_HUGE_PAGE && bytes < SIZE_MAX / 2 &&
           budget_source(allocator)->allocate == system_allocate && within_limit(allocator, HUGE_PAGE) == HUGE_PAGE;
}

static size_t fill_huge_pages(const assay_allocator *allocator, size_t bytes) {
    size_t overhead = budget_limit(allocator) ? BUDGET_OVERHEAD : 0;
    return round_up(bytes + overhead, HUGE_PAGE) - overhead;
}

size_t memory_in_huge_pages(const assay_allocator *allocator, size_t bytes) {
    return is_worth_huge_pages(allocator, bytes) ? fill_huge_pages(allocator, bytes) : bytes;
}

bool buffer_reserve(struct buffer *buffer, const assay_allocator *allocator, size_t bytes, size_t keep) {
    if (buffer->data && bytes <= buffer->capacity)
        return true;
    if (keep > 0)
        bytes = max_size(bytes, 2 * buffer->capacity); /* appending stays linear */
    void *data = memory_allocate(allocator, bytes);
    if (!data)
        return false;
    if (buffer->data)
        memcpy(data, buffer->data, keep);
    memory_release(allocator, buffer->data);
    *buffer = (struct buffer){data, bytes};
    return true;
}

void buffer_release(struct buffer *buffer, const assay_allocator *allocator) {
    memory_release(allocator, buffer->data);
    *buffer = (struct buffer){0};
}

struct arena_block {
    struct arena_block *next; /* the block's payload starts one cache line further on */
};

static char *add_block(struct arena *arena, size_t payload) {
    struct arena_block *block = memory_allocate(arena->allocator, CACHE_LINE + payload);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->reserved += CACHE_LINE + payload;
    return (char *)block + CACHE_LINE;
}

static void *arena_take(struct arena *arena, size_t bytes, size_t alignment) {
    if (bytes > SIZE_MAX / 4)
        return NULL;
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (arena->next && padding + bytes <= (size_t)(arena->end - arena->next)) {
        char *memory = arena->next + padding;
        arena->next = memory + bytes;
        return memory;
    }
    /* Blocks grow with the arena, so that a large one ends up on huge pages. */
    size_t largest = within_limit(arena->allocator, HUGE_BLOCK);
    size_t grown = min_size(arena->reserved, min_size(largest, LARGEST_SHARED_BLOCK));
    size_t block_size = max_size(grown, SMALLEST_BLOCK) - CACHE_LINE;
    if (arena->wants_huge_pages && is_worth_huge_pages(arena->allocator, arena->reserved + bytes))
        block_size = fill_huge_pages(arena->allocator, max_size(CACHE_LINE + bytes, largest - CACHE_LINE)) - CACHE_LINE;
    else if (bytes > block_size / 4 || !share_blocks)
        return add_block(arena, bytes);
    char *memory = add_block(arena, block_size);
    if (memory) {
        arena->next = memory + bytes;
        arena->end = memory + block_size;
    }
    return memory;
}

void *arena_array(struct arena *arena, size_t count, size_t item_size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes))
        return NULL;
    void *memory = arena_take(arena, bytes, OBJECT_ALIGNMENT);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_data(struct arena *arena, size_t bytes) {
    return arena_take(arena, bytes, CACHE_LINE);
}

void *arena_copy(struct arena *arena, const void *bytes, size_t length) {
    void *copy = arena_take(arena, length, OBJECT_ALIGNMENT);
    return copy && length ? memcpy(copy, bytes, length) : copy;
}

char *arena_string(struct arena *arena, const char *text, size_t length) {
    char *copy = arena_take(arena, length + 1, 1);
    if (!copy)
        return NULL;
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : arena_take(arena, (size_t)length + 1, 1);
    if (text) {
        va_start(arguments, format);
        (void)vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

void arena_release(struct arena *arena) {
    /* The arena may itself live in one of its blocks. */
    struct arena old = *arena;
    *arena = (struct arena){.allocator = old.allocator, .wants_huge_pages = old.wants_huge_pages};
    for (struct arena_block *block = old.blocks, *next; block; block = next) {
        next = block->next;
        memory_release(old.allocator, block);
    }
}

bool list_make_room(struct arena *arena, void *items_pointer, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return true;
    size_t larger = max_size(2 * count, item_size > CACHE_LINE ? 1 : 4);
    void *items = arena_array(arena, larger, item_size);
    if (!items)
        return false;
    void *old_items;
    memcpy(&old_items, items_pointer, sizeof old_items);
    if (count)
        memcpy(items, old_items, count * item_size);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = larger;
    return true;
}
