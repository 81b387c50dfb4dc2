/* The back end that runs each node as its formula. */
#ifndef BACKENDS_REFERENCE_BACKEND_H
#define BACKENDS_REFERENCE_BACKEND_H

#include "plan/backend.h"

extern const struct backend reference_backend;

#endif
