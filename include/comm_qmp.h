/* Sharing communicators with a QMP program. For builds with COMM_BACKEND=qmp. */
#ifndef COMM_QMP_H
#define COMM_QMP_H

#include "comm.h"

#include <qmp.h>

/* Collective over `native`, and over no other ranks. latcomm works on a split of it, so its messages never meet the
 * program's own. End it with comm_finalize, which leaves QMP running. */
COMM_API int comm_qmp_adopt(QMP_comm_t native, const comm_options_t *options, comm_t **comm);

/* Collective. A new QMP communicator with the ranks of `comm` in their order. The caller frees it. QMP can't make one
 * for a team. */
COMM_API int comm_qmp_export(comm_t *comm, QMP_comm_t *native);

/* Collective. A grid with the extents and numbering of the topology that the program declared on `native`, which has
 * the ranks of `comm` in their order. */
COMM_API int comm_qmp_adopt_topology(comm_t *comm, QMP_comm_t native, comm_grid_t **grid);

/* The vtable, for wrapping in a backend of one's own. */
COMM_API const comm_backend_t *comm_backend_qmp(void);

#endif
