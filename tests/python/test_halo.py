import gc
import itertools

import numpy as np
import pytest
from conftest import around, numbered
from numpy.testing import assert_array_equal

import latcomm
from latcomm import ArgumentError, Field, StateError, face

LATTICE = (4, 6, 8)


def padded(a):
    wider = np.zeros([2 * n for n in a.shape], a.dtype)
    view = wider[(slice(None, None, 2),) * 3 + tuple(slice(n) for n in a.shape[3:])]
    view[...] = a
    return view


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "x_fastest": lambda a: a.transpose(2, 1, 0, 3, 4, 5).copy().transpose(2, 1, 0, 3, 4, 5),
    "component_major": lambda a: np.moveaxis(np.moveaxis(a, 3, 0).copy(), 0, 3),
    "backwards": lambda a: a[::-1, :, ::-1, ::-1].copy()[::-1, :, ::-1, ::-1],
    "padded": padded,
}


def regions(local, depth):
    for sides in itertools.product((-1, 0, 1), repeat=len(local)):
        if any(sides):
            ranges = [
                {-1: range(-depth, 0), 0: range(n), 1: range(n, n + depth)}[s]
                for s, n in zip(sides, local, strict=True)
            ]
            yield sum(face(d, s) for d, s in enumerate(sides) if s), ranges


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_ghost_is_its_site_in_any_layout(spmd, layout):
    whole = numbered((*LATTICE, 2, 3, 2), complex)

    @spmd
    def _(comm):
        grid = comm.grid(LATTICE)
        block = grid.block()
        for options in ({}, {"ghosts": "Fixed", "schedule": "staged"}, {"allocate": lambda n: np.zeros(n, "u1")}):
            halo = grid.halo(LAYOUTS[layout](whole[block.slices]), depth=2, corners=True, **options)
            for factor in (1, 2, 3):
                halo.exchange(LAYOUTS[layout](factor * whole[block.slices]))
                for region, ranges in regions(block.local, 2):
                    assert_array_equal(halo.ghost(region), factor * around(whole, block, ranges))


def test_a_border_is_filled_in_the_array_itself(spmd):
    whole = numbered((7, 9), "i2")

    @spmd
    def _(comm):
        grid = comm.grid(whole.shape)
        block = grid.block()
        field = np.pad(whole[block.slices], [(1, 2), (0, 1)])
        halo = grid.halo(field, depth=[(1, 2), (0, 1)], corners=2, ghosts="border")
        with halo.exchanging(field):
            pass
        assert_array_equal(field, around(whole, block, [range(-1, block.local[0] + 2), range(block.local[1] + 1)]))
        assert np.shares_memory(halo.ghost(face(0, +1)), field)
        assert_array_equal(halo.ghost(face(0, +1)), field[-2:, :-1])


def test_several_fields_with_phases_open_edges_and_a_wire_format(spmd):
    spinor, gauge = numbered((4, 8, 3), complex) / 3, numbered((4, 8), "f4")

    @spmd
    def _(comm):
        grid = comm.grid((4, 8), dims=(1, 0), open=(True, False))
        block = grid.block()
        fields = Field(spinor[block.slices], wire="float"), Field(gauge[block.slices], ignores_phases=True)
        halo = grid.halo(*fields, phases=(1, 1j))
        halo.start(*fields)
        due = face(1, -1) | face(1, +1)
        while due:
            due &= ~halo.wait_any(due)
        assert halo.test_faces(face(1, +1)) == face(1, +1)
        while not halo.test():
            pass
        above, phase = [range(4), [block.local[1]]], 1j if grid.coords[1] == grid.dims[1] - 1 else 1
        assert_array_equal(halo.ghost(face(1, +1)), (phase * around(spinor, block, above)).astype("c8"))
        assert_array_equal(halo.ghost(face(1, +1), field=1), around(gauge, block, above))
        assert halo.ghost(face(0, +1)) is None
        assert halo.route(face(0, +1)).kind == "none"


def test_fields_by_parity_by_places_and_of_vectors(spmd):
    whole = numbered((4, 16, 3))

    @spmd
    def _(comm):
        grid = comm.grid((4, 16), dims=(1, 0))
        block = grid.block()
        mine, above = whole[block.slices], around(whole, block, [range(4), [block.local[1]]])

        def ghost(field, **options):
            halo = grid.halo(field, **options)
            halo.exchange(field)
            return halo.ghost(face(1, +1))

        odd = np.indices(block.local).sum(0).T % 2 == 1
        halves = np.stack([mine.swapaxes(0, 1)[~odd], mine.swapaxes(0, 1)[odd]])
        assert_array_equal(ghost(Field(halves, storage="even-odd")), [above[0::2, 0], above[1::2, 0]])
        assert_array_equal(ghost(Field(halves[1], storage="one_parity"), parity="odd"), above[1::2, 0])

        places = np.random.default_rng(1).permutation(odd.size).reshape(block.local)
        table = np.empty((odd.size, 3))
        table[places] = mine
        assert_array_equal(ghost(Field(table, places=places)), above)
        with pytest.raises(ArgumentError):
            grid.halo(Field(table[:-1], places=places))

        def vectors(sites):
            return np.stack([sites[:2], sites[2:]], axis=-1)

        assert_array_equal(ghost(Field(vectors(mine), simd=(2, 1))), vectors(above))
        runs = lambda sites: np.stack([sites[0::2], sites[1::2]], axis=-1)  # noqa: E731
        assert_array_equal(ghost(Field(runs(mine), simd_run=2)), runs(above))


def test_the_reverse_adds_ghosts_and_send_buffers_replace_the_field(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(dims=[0])
        field = np.zeros(3)
        halo = grid.halo(field, reversible=True)
        halo.ghost(face(0, +1))[...] = comm.rank + 1
        halo.start_reverse(field)
        halo.wait()
        assert list(field) == [grid.neighbor(0, -1) + 1, 0, 0]

        halo = grid.halo(field, send_buffers=True)
        halo.select(face(0, -1))
        halo.send_buffer(face(0, +1))[...] = comm.rank
        halo.exchange()
        assert halo.ghost(face(0, -1)) == grid.neighbor(0, -1)


@pytest.mark.parametrize("options", [{}, {"shm": False}, {"verify": True}])
@pytest.mark.parametrize("ghosts", ["alternating", "fixed"])
def test_a_view_keeps_its_memory_past_the_plan_and_the_run(spmd, ghosts, options):
    def main(comm):
        grid = comm.grid(dims=[0])
        field = np.full((2, 40_000), comm.rank + 1.0)
        with grid.halo(field, ghosts=ghosts) as halo:
            halo.exchange(field)
            early = halo.ghost(face(0, +1))[0, ::2]
            assert not early.flags.owndata
        comm.barrier()
        other = grid.halo(field)  # it would get the first plan's memory
        other.exchange(-field)
        return early, other.ghost(face(0, +1)), grid.neighbor(0, +1) + 1

    for early, late, expected in spmd(main, **options):
        gc.collect()
        assert np.all(early == expected) and np.all(late == -expected)


@pytest.mark.alone
def test_that_memory_goes_with_the_last_view():
    def main(comm):
        field = np.zeros((2, 1000))
        halo = comm.grid(dims=[0]).halo(field)
        halo.exchange(field)
        return halo.ghost(face(0, +1))

    def mapped_gib():
        gc.collect()
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[0]) >> 18

    views = latcomm.run(main, 4)
    held = mapped_gib()
    del views
    assert mapped_gib() < held  # a host's segment reserves gigabytes of addresses


def test_a_field_is_kept_alive_until_the_wait(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(dims=[0])
        halo = grid.halo(np.zeros((4, 50_000)), ghosts="border")
        halo.start(np.full((4, 50_000), comm.rank + 1.0))
        gc.collect()
        halo.wait()
        assert np.all(halo.ghost(face(0, -1)) == grid.neighbor(0, -1) + 1)


@pytest.mark.alone
def test_bad_fields_are_refused():
    def main(comm):
        grid = comm.grid((4, 4))
        field = np.zeros((6, 6))
        frozen = np.zeros((6, 6))
        frozen.flags.writeable = False
        halo = grid.halo(field, ghosts="border")
        unaligned = np.zeros(36 * 8 + 1, "u1")[1:].view(float).reshape(6, 6)
        for wrong, words in [
            (field.astype("f4"), "float32"),
            (field.astype(">f8"), ">f8"),
            (field[:5], r"shape \(5, 6\)"),
            (field.T, r"strides \(8, 48\)"),
            (frozen, "read-only"),
            (unaligned, "aligned"),
            (np.broadcast_to(field[0], (6, 6)), "broadcast"),
        ]:
            with pytest.raises(ArgumentError, match=words):
                halo.start(wrong)
        for wrong in (None, [[0.0] * 6] * 6, field.astype(object)):
            with pytest.raises(TypeError):
                halo.start(wrong)
        plain = np.zeros((4, 4))
        for call, kind, words in [
            (lambda: halo.ghost(face(0, 1)), StateError, "first start"),
            (lambda: halo.start(field, field), ArgumentError, "takes 1"),
            (lambda: halo.ghost(0), ArgumentError, "face"),
            (lambda: halo.ghost(face(3, 1)), ArgumentError, "comm_halo_view"),
            (lambda: halo.ghost(face(0, 1), field=1), ArgumentError, "field"),
            (lambda: face(0, 0), ArgumentError, "-1"),
            (lambda: grid.halo(plain, ghosts="border"), ArgumentError, r"expected \(6, 6, ...\).*border"),
            (lambda: grid.halo(np.zeros(4)), ArgumentError, "expected"),
            (lambda: grid.halo(np.zeros((4, 4, 0))), ArgumentError, "site_bytes"),
            (lambda: grid.halo(plain, ghosts="bord"), ArgumentError, "alternating, fixed"),
            (lambda: grid.halo(plain, ghosts="in_place"), latcomm.UnsupportedError, "in place"),
            (lambda: grid.halo(plain, depth=0), ArgumentError, "depth"),
            (lambda: grid.halo(plain, depth=2**40), ArgumentError, "out of range"),
            (lambda: grid.halo(plain, depth=1.5), TypeError, "depth"),
            (lambda: grid.halo(plain, phases=(1, 1j)), TypeError, "complex field"),
            (lambda: grid.halo(plain, phases=(1, 1, -1)), ArgumentError, "2 entries"),
            (lambda: grid.halo(plain, allocate=lambda n: np.zeros(1)), ArgumentError, "allocate gave"),
            (lambda: grid.halo(np.zeros((4, 4, 5, 5, 5))[..., ::3, ::3, ::3]), ArgumentError, "two strides"),
        ]:
            with pytest.raises(kind, match=words):
                call()
        halo.start(field)
        with pytest.raises(StateError, match="was started"):
            halo.start(field)
        halo.wait()
        grid.close()
        for call in (halo.wait, lambda: halo.start(field), lambda: halo.ghost(face(0, 1)), grid.block):
            with pytest.raises(StateError, match="closed"):
                call()

    latcomm.run(main, 1)


def test_a_creation_that_python_refuses_on_one_rank_fails_on_all(spmd):
    @spmd
    def _(comm):
        grid, is_bad = comm.grid((8,)), comm.rank == comm.size - 1
        good = grid.zeros()
        field = good.astype(object) if is_bad else good
        for create in (
            lambda: comm.grid(None if is_bad else (8,)),
            lambda: grid.split([1, 1] if is_bad else [1]),
            lambda: grid.halo(field),
            lambda: grid.declare_shift(field, grid.zeros(), [1]),
            lambda: grid.declare_gather_sites(field, np.zeros(1), [[0]]),
            lambda: grid.declare_gather_field(field, np.zeros(8)),
            lambda: comm.declare_collective("allreduce", field, field),
            lambda: comm.declare_exact_allreduce(-1 if is_bad else 1),
            lambda: comm.clone(**{"nonsense" if is_bad else "shm": True}),
        ):
            with pytest.raises((TypeError, ArgumentError), match=None if is_bad else "refused in Python"):
                create()
        assert comm.allreduce(1) == comm.size
