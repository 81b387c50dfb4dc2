/* Allocation. Most objects live in an arena and are released with it. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

enum { CACHE_LINE = 64 };

extern const assay_allocator system_allocator;

/* Uninitialised and aligned to a cache line; NULL if memory has run out. Zero bytes is a valid request. */
void *memory_allocate(const assay_allocator *allocator, size_t bytes);
void memory_release(const assay_allocator *allocator, void *memory);

/* How much to ask for, so that `bytes` which every run passes over lie on huge pages to their very end. */
size_t memory_in_huge_pages(const assay_allocator *allocator, size_t bytes);

/* Memory that is reused and only ever grows. */
struct buffer {
    void *data;
    size_t capacity;
};

/* Growing discards the contents, except for the first `keep` bytes. */
MUST_USE bool buffer_reserve(struct buffer *buffer, const assay_allocator *allocator, size_t bytes, size_t keep);
void buffer_release(struct buffer *buffer, const assay_allocator *allocator);

/* Initialise with {.allocator = ...}. The allocator must outlive the arena. */
struct arena {
    const assay_allocator *allocator;
    bool wants_huge_pages; /* every run passes over what it holds */
    struct arena_block *blocks;
    char *next, *end;
    size_t reserved; /* bytes taken from the allocator */
};

/* `count` zeroed items; NULL if memory has run out or the size overflows. */
void *arena_array(struct arena *arena, size_t count, size_t item_size);
/* Uninitialised and aligned to a cache line, for tensor data. */
void *arena_data(struct arena *arena, size_t bytes);
void *arena_copy(struct arena *arena, const void *bytes, size_t length);
char *arena_string(struct arena *arena, const char *text, size_t length);
PRINTF_LIKE(2) char *arena_format(struct arena *arena, const char *format, ...);
/* Leaves the arena empty and usable. */
void arena_release(struct arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_array(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_array(arena, count, sizeof(type)))

/* A growing array in an arena. All zeros is an empty list. */
#define LIST_OF(type)                                                                                                  \
    {                                                                                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        size_t count, capacity;                                                                                        \
    }

MUST_USE bool list_make_room(struct arena *arena, void *items_pointer, size_t count, size_t *capacity,
                             size_t item_size);

/* Appends an item; false if memory has run out. */
#define LIST_PUSH(arena, list, item)                                                                                   \
    (list_make_room(arena, &(list)->items, (list)->count, &(list)->capacity, sizeof(__typeof__(*(list)->items))) &&    \
     ((list)->items[(list)->count++] = (item), true))

#endif
