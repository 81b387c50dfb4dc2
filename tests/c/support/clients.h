/* Threads that each run a network of one input several times, in a session of their own. */
#ifndef SUPPORT_CLIENTS_H
#define SUPPORT_CLIENTS_H

#include "support/network.h"

#include <pthread.h>

struct client {
    const struct network *network;
    assay_session_options options; /* with their size */
    int runs;

    assay_session *session; /* is left open */
    pthread_t thread;
    assay_error error;
    assay_status status;
};

/* Starts them all, and waits for them. Any failure fails the test. */
void serve_clients(struct client *clients, size_t count);

#endif
