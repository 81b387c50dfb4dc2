/* The hash map, under keys that a hostile file could hold. */
#include "base/map.h"
#include "support/check.h"

/* The second word of each key undoes what the first has done to the hash. */
static void keys_chosen_to_collide_do_not_slow_a_map(void **state) {
    (void)state;
    struct arena arena = {.allocator = &system_allocator};
    struct map map = {0};
    for (uint64_t i = 0; i < 400000; i++) {
        uint64_t product = (2 * sizeof i ^ i) * 0x9e3779b97f4a7c15U, key[] = {i, product ^ product >> 32};
        assert_int_equal(hash_bytes(key, sizeof key), 0);
        assert_true(map_put(&map, &arena, key, sizeof key, &map));
    }
    assert_int_equal(map.count, 400000);
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(keys_chosen_to_collide_do_not_slow_a_map)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
