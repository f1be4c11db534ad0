/* Making and freeing halo plans. */
#include "bootstrap/agree.h"
#include "core/family.h"
#include "core/kept.h"
#include "core/progress_thread.h"
#include "grid/grid.h"
#include "halo/cuda/driver.h"
#include "halo/halo.h"
#include "halo/host/driver.h"
#include "halo/plan/options.h"

#include <stdlib.h>

int lc_halo_open(comm_halo_t *halo, comm_grid_t *grid, const lc_halo_spec_t *spec, const char *call)
{
    halo->grid = grid;
    int status = lc_halo_plan_build(grid, spec, call, &halo->plan);
    if (!spec->device)
        return lc_halo_host_open(&halo->plan, call, status, &halo->driver, &halo->loans);
    COMM_TRY(lc_agree(halo->plan.comm, call, status));
    return lc_halo_device_open(&halo->plan, call, &halo->driver);
}

bool lc_halo_close(comm_halo_t *halo)
{
    if (halo->exchange.has_task)
        lc_task_remove(&halo->exchange.task);
    bool is_safe = true;
    if (halo->driver) {
        uint64_t kept_before = lc_buffers_kept(halo->plan.comm);
        halo->driver->ops->destroy(halo->driver);
        is_safe = lc_buffers_kept(halo->plan.comm) == kept_before;
    }
    /* If the backend couldn't withdraw a send, it may still be reading the plan's own send buffers or ghosts. That
     * memory is then leaked. */
    if (halo->plan.host_memory && (is_safe || !(halo->plan.spec.send_buffers || halo->plan.spec.reversible)))
        lc_free_or_keep(halo->plan.comm, halo->plan.host_memory);
    halo->plan.host_memory = NULL;
    lc_loans_destroy(halo->loans);
    lc_halo_plan_free(&halo->plan);
    return is_safe;
}

static void destroy(lc_handle_t *handle)
{
    comm_halo_t *halo = LC_CONTAINER(handle, comm_halo_t, handle);
    lc_handle_remove(handle);
    lc_list_remove(&LC_CONTAINER(handle, comm_halo_t, handle)->link);
    lc_grid_let_go(halo->grid);
    lc_halo_close(halo);
    lc_halo_spec_free(&halo->plan.spec);
    free(halo);
}

int comm_halo_create(comm_grid_t *grid, const comm_halo_options_t *options, comm_halo_t **halo)
{
    if (halo)
        *halo = NULL;
    LC_REQUIRE(NULL, __func__, grid);
    comm_t *comm = comm_grid_comm(grid);
    LC_ENTER(comm);
    comm_halo_t *made = halo ? calloc(1, sizeof *made) : NULL;
    int status = made   ? COMM_OK
                 : halo ? lc_out_of_memory(comm, __func__)
                        : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "halo is NULL");
    lc_halo_spec_t spec;
    status = lc_halo_read_options(grid, options, status, &spec);
    if (status == COMM_OK && spec.tune)
        status = lc_halo_tune(grid, &spec, __func__);
    if (status == COMM_OK && made)
        status = lc_halo_open(made, grid, &spec, __func__);
    if (status != COMM_OK || !made) {
        if (made)
            lc_halo_close(made);
        lc_halo_spec_free(&spec);
        free(made);
        return status;
    }
    lc_grid_hold(grid);
    lc_handle_add(comm, &made->handle, made->plan.spec.label, destroy);
    lc_list_append(&comm->family->fields.plans, &made->link);
    *halo = made;
    return COMM_OK;
}

int comm_halo_free(comm_halo_t *halo)
{
    if (!halo)
        return COMM_OK;
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    LC_ENTER(halo->plan.comm);
    const lc_halo_ops_t *ops = halo->driver->ops;
    int status = ops->late_failure ? ops->late_failure(halo->driver, true, __func__) : COMM_OK;
    destroy(&halo->handle);
    return status;
}

int comm_halo_abandon(comm_halo_t *halo)
{
    if (!halo)
        return COMM_OK;
    comm_t *comm = halo->plan.comm;
    LC_ENTER(comm);
    /* Release the ghosts that this rank has borrowed, so that its neighbours' releases can end. */
    if (halo->exchange.state == LC_HALO_HOLDING)
        lc_loans_start_release(halo->loans);
    bool is_lent = halo->loans && lc_loans_are_out(halo->loans, halo->exchange.state != LC_HALO_EXCHANGING);
    char label[sizeof halo->plan.spec.label]; /* a copy for error messages, which are written after the plan is freed */
    halo->handle.kind = memcpy(label, halo->plan.spec.label, sizeof label);
    COMM_TRY(lc_handle_abandon(&halo->handle, __func__));
    if (is_lent)
        return lc_fail(comm, COMM_ERR_IN_USE, __func__,
                       "the %s is freed, but a neighbour may yet read the sites that it lent; leave the fields "
                       "allocated and unchanged",
                       label);
    return COMM_OK;
}

int comm_halo_abandon_keeping_ghosts(comm_halo_t *halo, comm_kept_ghosts_t **kept)
{
    LC_REQUIRE(NULL, __func__, halo);
    comm_t *comm = halo->plan.comm;
    LC_REQUIRE(comm, __func__, kept);
    LC_ENTER(comm);
    *kept = lc_kept_begin(comm);
    if (!*kept)
        return lc_out_of_memory(comm, __func__);
    int status = comm_halo_abandon(halo);
    lc_kept_end(comm);
    return status;
}

const comm_halo_t *lc_halo_using(const comm_t *comm, const char *memory, size_t bytes)
{
    LC_LIST_EACH (node, &comm->family->fields.plans) {
        const comm_halo_t *halo = LC_CONTAINER(node, comm_halo_t, link);
        for (int f = 0; halo->exchange.state != LC_HALO_IDLE && f < halo->plan.spec.field_count; f++)
            if ((uintptr_t)halo->plan.buffers[f] - (uintptr_t)memory < bytes)
                return halo;
    }
    return NULL;
}
