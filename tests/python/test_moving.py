import numpy as np
import pytest
from conftest import numbered
from numpy.testing import assert_array_equal

import latcomm
from latcomm import ArgumentError, Piece

LATTICE = (5, 8)
WHOLE = numbered((*LATTICE, 2, 3))


def test_a_field_is_gathered_and_scattered(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(LATTICE)
        field, whole = grid.zeros((2, 3)), np.zeros_like(WHOLE) if comm.rank == 0 else None
        field[...] = WHOLE[grid.block().slices]
        with grid.declare_gather_field(field, whole, back=True) as gather:
            gather.run()
            if comm.rank == 0:
                assert_array_equal(whole, WHOLE)
                whole *= 2
            gather.back.run()
        assert gather.back.closed
        assert_array_equal(field, 2 * WHOLE[grid.block().slices])


def test_fields_are_split_among_sub_grids(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(LATTICE, dims=(1, 0))
        parts = 2 - comm.size % 2
        sub_grid = grid.split((1, parts))
        sub_field = sub_grid.zeros((2, 3))
        grid.declare_split_fields(sub_grid, [WHOLE[grid.block().slices] + i for i in range(parts)], sub_field).run()
        assert_array_equal(sub_field, WHOLE[sub_grid.block().slices] + sub_grid.index)


def test_a_redistribution_between_layouts_with_repeats(spmd):
    @spmd
    def _(comm):
        held = [Piece(np.moveaxis(np.moveaxis(WHOLE, 2, 0).copy(), 0, 2), (0, 0))] if comm.rank == 0 else []
        wanted = [Piece(np.zeros((2, 3, 2, 3)), (1, comm.rank))] if comm.rank != 1 else []
        comm.declare_redistribution(LATTICE, held, wanted, like=WHOLE, repeats=True).run()
        for piece in wanted:
            assert_array_equal(piece.array, WHOLE[1:3, comm.rank : comm.rank + 3])


def test_a_shift_is_a_roll_and_can_be_rebound(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(LATTICE)
        mine, result = grid.block().slices, grid.zeros((2, 3))
        expected = np.roll(WHOLE, (2, -3), (0, 1))
        expected[:, -3:] *= -1
        shift = grid.declare_shift(np.asfortranarray(WHOLE[mine]), result, (-2, 3), phases=(1, -1))
        shift.run()
        assert_array_equal(result, expected[mine])
        shift.rebind_fields([np.asfortranarray(5 * WHOLE[mine])])
        shift.run()
        assert_array_equal(result, 5 * expected[mine])


def test_a_gather_by_a_list_and_its_reverse(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(LATTICE)
        lists = [np.random.default_rng(rank).integers(0, LATTICE, (20 * (rank != 1), 2)) for rank in range(comm.size)]
        field, result = WHOLE[grid.block().slices].copy(), np.zeros((len(lists[comm.rank]), 2, 3))
        gather = grid.declare_gather_sites(field, result, lists[comm.rank], back=True)
        gather.run()
        assert_array_equal(result, WHOLE[tuple(lists[comm.rank].T)])
        gather.back.run()
        expected, sites = WHOLE.copy(), tuple(np.concatenate(lists).T)
        np.add.at(expected, sites, WHOLE[sites])
        assert_array_equal(field, expected[grid.block().slices])


@pytest.mark.alone
def test_bad_moves_are_refused():
    def main(comm):
        grid = comm.grid(LATTICE)
        a, b = np.zeros(LATTICE), np.zeros(LATTICE)
        for call, words in [
            (lambda: grid.declare_shift(a, a, (1, 0)), "overlap"),
            (lambda: grid.declare_shift(a, b[:4], (1, 0)), "shape"),
            (lambda: grid.declare_shift(a, b.astype("i8"), (1, 0)), "int64"),
            (lambda: grid.declare_shift(a, b, (1, 0)).rebind_fields([], [b[:4]]), "declared"),
            (lambda: grid.declare_gather_sites(a, np.zeros(1), [[0, 0], [1, 1]]), "shape"),
            (lambda: grid.declare_gather_sites(a, np.zeros(1), [[0, 2**40]]), "32 bits"),
            (lambda: grid.declare_gather_field(a, None), "root"),
            (lambda: grid.declare_gather_field(a, b[:, :4]), "shape"),
            (lambda: grid.declare_split_fields(grid, [a], b), "isn't a split"),
            (lambda: comm.declare_redistribution(LATTICE, [Piece(a, (0, 0))], [Piece(b[:4], (0, 0))]), "comm_declare"),
        ]:
            with pytest.raises(ArgumentError, match=words):
                call()

    latcomm.run(main, 1)
