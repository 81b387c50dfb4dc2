#include "base/budget.h"

#include "base/arithmetic.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct budget {
    assay_allocator source;
    size_t limit;
    atomic_size_t used;
    atomic_size_t holders;                  /* its opener, and each block */
    atomic_size_t refused, used_at_refusal; /* of the last request that failed; 0 if the source failed it */
};

/* Lies just before its block. */
struct block_header {
    size_t offset, bytes; /* of the block within what the source gave, and the size of that */
};

static void let_go(struct budget *budget) {
    if (atomic_fetch_sub(&budget->holders, 1) == 1)
        budget->source.release(budget->source.user, budget);
}

static bool charge(struct budget *budget, size_t bytes) {
    size_t used = budget->used;
    while (bytes <= budget->limit - used)
        if (atomic_compare_exchange_weak(&budget->used, &used, used + bytes))
            return true;
    budget->used_at_refusal = used;
    budget->refused = bytes;
    return false;
}

static void *budget_allocate(void *user, size_t bytes, size_t alignment) {
    struct budget *budget = user;
    struct block_header header = {.offset = max_size(alignment, BUDGET_OVERHEAD)};
    header.bytes = header.offset + bytes;
    if (!charge(budget, header.bytes))
        return NULL;
    char *memory = budget->source.allocate(budget->source.user, header.bytes, alignment);
    if (!memory) {
        budget->used -= header.bytes;
        budget->refused = 0;
        return NULL;
    }
    budget->holders++;
    memcpy(memory + header.offset - sizeof header, &header, sizeof header);
    return memory + header.offset;
}

static void budget_release(void *user, void *memory) {
    struct budget *budget = user;
    struct block_header header;
    memcpy(&header, (char *)memory - sizeof header, sizeof header);
    budget->source.release(budget->source.user, (char *)memory - header.offset);
    budget->used -= header.bytes;
    let_go(budget);
}

assay_status budget_open(const assay_allocator *source, size_t limit, assay_allocator *limited, assay_error *error) {
    struct budget *budget = memory_allocate(source, sizeof *budget);
    if (!budget)
        return fail_no_memory(error);
    *budget = (struct budget){.source = *source, .limit = limit, .holders = 1};
    *limited = (assay_allocator){budget_allocate, budget_release, budget};
    return ASSAY_OK;
}

void budget_close(const assay_allocator *limited) {
    let_go(limited->user);
}

static const struct budget *budget_of(const assay_allocator *allocator) {
    return allocator->allocate == budget_allocate ? allocator->user : NULL;
}

size_t budget_limit(const assay_allocator *allocator) {
    return budget_of(allocator) ? budget_of(allocator)->limit : 0;
}

const assay_allocator *budget_source(const assay_allocator *allocator) {
    return budget_of(allocator) ? &budget_of(allocator)->source : allocator;
}

struct size_text {
    char text[32];
};

static struct size_text size_text(size_t bytes) {
    static const char *const UNITS[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    struct size_text size;
    (void)snprintf(size.text, sizeof size.text, "%.4g %s", amount, UNITS[unit]);
    return size;
}

assay_status budget_explain(const assay_allocator *allocator, const char *activity, assay_status status,
                            assay_error *error) {
    const struct budget *budget = status == ASSAY_NO_RESOURCES && error ? budget_of(allocator) : NULL;
    if (budget && budget->refused && strstr(error->message, "out of memory") && !strstr(error->message, "memory limit"))
        error_append(error, ": the memory limit is %s, and %s needed %s more with %s in use",
                     size_text(budget->limit).text, activity, size_text(budget->refused).text,
                     size_text(budget->used_at_refusal).text);
    return status;
}
