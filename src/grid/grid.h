/* What plans need of a grid beyond its public calls. */
#ifndef LC_GRID_H
#define LC_GRID_H

#include "comm.h"

/* Whether the dimension has extent 1 and loopback on, so that a rank sends to itself as it would to a neighbour. */
bool lc_grid_loops_back(const comm_grid_t *grid, int dim);

/* A plan calls these when it starts and stops using a grid. comm_grid_free refuses to free a grid that any plan
 * holds. */
void lc_grid_hold(comm_grid_t *grid);
void lc_grid_let_go(comm_grid_t *grid);

/* For a grid from comm_grid_split, returns how many sub-grids that call made, and sets *index to this one's number
 * among them. For any other grid, returns 0. */
int lc_grid_siblings(const comm_grid_t *grid, int *index);

/* As comm_grid_block, but its errors name `call`. */
int lc_grid_block(const comm_grid_t *grid, const char *call, const int *lattice, int rank, int *origin, int *local);

#endif
