/* What plans need of a grid beyond its public calls. */
#ifndef LC_GRID_H
#define LC_GRID_H

#include "comm.h"

/* Whether the dimension has extent 1 and is forced through the real route. */
bool lc_grid_loops_back(const comm_grid_t *grid, int dim);

/* A plan holds its grid, which comm_grid_free then refuses. */
void lc_grid_hold(comm_grid_t *grid);
void lc_grid_let_go(comm_grid_t *grid);

/* How many sub-grids the comm_grid_split that made this one made, and its index among them. 0 for any other grid. */
int lc_grid_siblings(const comm_grid_t *grid, int *index);

/* comm_grid_block, on behalf of another call. */
int lc_grid_block(const comm_grid_t *grid, const char *call, const int *lattice, int rank, int *origin, int *local);

#endif
