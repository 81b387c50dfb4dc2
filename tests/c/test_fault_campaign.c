/* The verifier catches nearly all of many random faults, and blames nothing else. */
#include "support/campaign.h"
#include "support/layers.h"

static void catches_random_faults(void **state) {
    (void)state;
    struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
    struct campaign campaign;
    ASSERT_OK(campaign_run(network.model, &network.inputs[0], 1, 700, &campaign, &test_error));
    campaign_print(&campaign, stdout);
    assert_true(campaign_passes(&campaign));

    /* The rate means little unless every kind of fault met both algorithms, and some faults were hard. */
    for (size_t kind = 0; kind < CAMPAIGN_KINDS; kind++) {
        assert_true(tally_planted(&campaign.by_kind[kind][false]) >= 10);
        assert_true(tally_planted(&campaign.by_kind[kind][true]) >= 5);
    }
    assert_true(campaign.total.planted[SEVERITY_HARD] >= 30);
    assert_true(campaign.healthy_steps >= 100);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(catches_random_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
