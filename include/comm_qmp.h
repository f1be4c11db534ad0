/* Sharing communicators with a QMP program. For builds with COMM_BACKEND=qmp. */
#ifndef COMM_QMP_H
#define COMM_QMP_H

#include "comm.h"

#include <qmp.h>

/* Makes a latcomm communicator of the ranks of `native`. The call is collective over those ranks, and no others.
 * latcomm works on a split of `native`, so its messages never meet the program's own. End the result with
 * comm_finalize, which leaves QMP running. */
COMM_API int comm_qmp_adopt(QMP_comm_t native, const comm_options_t *options, comm_t **comm);

/* Collective. Makes a new QMP communicator with the ranks of `comm` in their order. The caller frees it. QMP can't make
 * one for a team. */
COMM_API int comm_qmp_export(comm_t *comm, QMP_comm_t *native);

/* Collective. Makes a grid with the extents and numbering of the logical topology that the program declared on
 * `native`. `native` must have the ranks of `comm` in their order. */
COMM_API int comm_qmp_adopt_topology(comm_t *comm, QMP_comm_t native, comm_grid_t **grid);

/* Returns the QMP backend's vtable (see comm_backend.h), for wrapping in a backend of one's own. */
COMM_API const comm_backend_t *comm_backend_qmp(void);

#endif
