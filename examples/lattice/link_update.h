/* Updates of one link under the weight exp(β/3 Re tr(U staples)), an SU(2) subgroup at a time (Cabibbo and Marinari).
 */
#ifndef LATTICE_LINK_UPDATE_H
#define LATTICE_LINK_UPDATE_H

#include "random.h"

void link_heat_bath(su3_t *link, const su3_t *staples, double beta, random_t *random);

/* Overrelaxation: moves the link far without changing the action. */
void link_overrelax(su3_t *link, const su3_t *staples);

/* Draws a in [-1, 1] with density sqrt(1 - a²) exp(alpha a): the half trace of an SU(2) heat bath. */
double draw_half_trace(double alpha, random_t *random);

#endif
