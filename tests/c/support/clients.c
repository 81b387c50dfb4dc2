#include "support/clients.h"

static assay_status serve(struct client *client) {
    TRY(assay_session_create(client->network->model, &client->options, &client->session, &client->error));
    TRY(assay_session_set_input(client->session, 0, &client->network->inputs[0], &client->error));
    for (int run = 0; run < client->runs; run++)
        TRY(assay_session_run(client->session, &client->error));
    return ASSAY_OK;
}

static void *client_main(void *argument) {
    struct client *client = argument;
    client->status = serve(client);
    return NULL;
}

void serve_clients(struct client *clients, size_t count) {
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&clients[i].thread, NULL, client_main, &clients[i]), 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(clients[i].thread, NULL);
    for (size_t i = 0; i < count; i++)
        if (clients[i].status != ASSAY_OK)
            FAIL_TEST("client %zu: %s", i, clients[i].error.message);
}
