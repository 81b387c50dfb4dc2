/* What stands behind the assay_network handle. Each public call is a net_begin, some nodes, and a net_end. */
#ifndef API_NETWORK_H
#define API_NETWORK_H

#include "api/model.h"
#include "base/map.h"
#include "base/twister.h"
#include "graph/builder.h"

#include <assay/network.h>

/* A shape in a graph is settled or wholly open. So what depends on an open batch size is built twice more, on stand-in
 * sizes, which checks it at once and shows which of its dimensions follow the batch. */
enum { SHADOW_COUNT = 2 };

struct assay_value {
    const assay_network *network;
    struct value *real;
    struct value *shadows[SHADOW_COUNT]; /* the real one, if that is settled */
    assay_value_info info;
};

struct assay_network {
    struct arena arena; /* which holds the network itself, and all else that the model does not need */
    assay_model *model;
    struct builder builder; /* of the model's graph; its status is the network's */
    struct builder shadow_builder;
    assay_error error;
    struct map names;
    struct twister twister;
    const char *kind, *name; /* of what is being added */
    bool is_finished;
};

/* Expands to an array of values and its length. */
#define VALUES(...) (assay_value *[]){__VA_ARGS__}, sizeof((assay_value *[]){__VA_ARGS__}) / sizeof(assay_value *)

/* Starts a node, whose operands must not be NULL. False if the network has failed, now or before. */
MUST_USE bool net_begin(assay_network *network, const char *name, const char *op_type, assay_value *const *operands,
                        size_t count);
/* Gives the result the node's name. */
assay_value *net_end(assay_network *network, assay_value *result);

/* These put the name of what is being added before the message. The first returns NULL, and the second whether the
 * network is sound after a check that was given network->error. */
PRINTF_LIKE(2) assay_value *net_refuse(assay_network *network, const char *format, ...);
MUST_USE bool net_accept(assay_network *network, assay_status checked);

/* In place of net_begin, for an enumerator that does not exist. Returns NULL. */
assay_value *net_refuse_kind(assay_network *network, const char *name, const char *family, int kind);

/* The rest return NULL once the network has failed. */
assay_value *net_apply(assay_network *network, const struct op *op, const void *attrs, assay_value *const *inputs,
                       size_t count);
/* A vector of int64. */
assay_value *net_integers(assay_network *network, const int64_t *integers, size_t count);
assay_value *net_slice(assay_network *network, assay_value *x, int64_t axis, int64_t start, int64_t end, int64_t step);
/* A parameter of the present node, named "NODE.suffix". */
assay_value *net_parameter(assay_network *network, const char *suffix, const assay_shape *shape,
                           assay_parameter_options start);

#endif
