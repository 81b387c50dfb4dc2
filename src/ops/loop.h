/* The places of op_loop's inputs. Its body's line up with them, and have the iteration in place of the trip count. */
#ifndef OPS_LOOP_H
#define OPS_LOOP_H

enum { LOOP_TRIP_COUNT, LOOP_CONDITION, LOOP_CARRIED };

#endif
