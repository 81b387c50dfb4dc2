/* Stands between the library and the system, by the linker's --wrap: it counts requests for memory, mappings and
 * threads, and refuses one of them. */
#ifndef SWEEP_SHORTAGE_H
#define SWEEP_SHORTAGE_H

#include <stdbool.h>
#include <stddef.h>

/* Counts from 1 again. `refused` is 0 for none. `on_request`, which may be NULL, hears of each. */
void shortage_start(size_t refused, void (*on_request)(size_t number));
bool shortage_has_refused(void);
/* The blocks and mappings that have not been given back. */
long shortage_holdings(void);
/* Prints where the refused request came from to standard error, for addr2line. */
void shortage_print_origin(void);

#endif
