"""Grids, messages, collectives and exact sums."""

import copy
import math

import numpy as np
import pytest
from conftest import numbered
from numpy.testing import assert_array_equal

import latcomm
from latcomm import ArgumentError, ExactSum, StateError


def test_grids_and_parts(spmd):
    @spmd
    def _(comm):
        grid = comm.grid((8, 12), open=(True, False), order="T fastest", multiple=2)
        assert math.prod(grid.dims) == comm.size and grid.periodic == (False, True)
        assert grid.coords_of(comm.rank) == grid.coords and grid.rank_of(grid.coords) == comm.rank
        assert grid.neighbor(0, grid.dims[0]) is None
        assert comm.allreduce(grid.zeros((3,)).size) == 8 * 12 * 3
        sub_grid = grid.split(grid.dims)
        assert sub_grid.comm.allreduce(1) == 1
        assert sorted(comm.allgather(sub_grid.index)) == list(range(comm.size))
        assert comm.grid(dims=[comm.size], order=lambda x: comm.size - 1 - x[0]).coords == (comm.size - 1 - comm.rank,)
        with pytest.raises(ZeroDivisionError):
            comm.grid(dims=[comm.size], order=lambda x: 1 // 0)
        assert comm.split(comm.rank % 2).size == (comm.size + 1 - comm.rank % 2) // 2
        assert comm.split(None) is None
        assert comm.team([comm.rank]).global_rank == comm.rank
        with comm.clone(ranks_per_host=1) as clone:
            assert clone.host_count == comm.size


def test_messages_take_their_layout_from_the_strides(spmd):
    @spmd
    def _(comm):
        grid = comm.grid(dims=[0])
        below = grid.neighbor(0, -1)
        field, inbox = numbered((4, 5, 3)) + comm.rank, np.zeros((8, 3))
        recv, send = grid.declare_recv(inbox[::-2], [-1]), grid.declare_send(field[:, 2], [+1])
        comm.declare_group([recv, send]).run()
        assert_array_equal(inbox[::-2], numbered((4, 5, 3))[:, 2] + below)
        assert not inbox[::2].any()

        send.rebind((-field)[:, 0])
        requests = [recv.start(), send.start()]
        assert {latcomm.wait_any(requests), latcomm.wait_any(requests)} == {0, 1}
        assert latcomm.wait_any(requests) is None
        assert_array_equal(inbox[::-2], -numbered((4, 5, 3))[:, 0] - below)

        text = bytearray(8)
        with comm.declare_recv(text, below, tag=3, short=True).start() as short:
            comm.send(b"hello", grid.neighbor(0, +1), tag=3)
            while not short.test():
                pass
            assert text[: short.received_bytes] == b"hello"

        with comm.declare_send(np.zeros(3), comm.rank).start() as longer:
            with pytest.raises(latcomm.LengthError):
                comm.recv(np.zeros(2), comm.rank)
            longer.wait()


def test_collectives(spmd):
    @spmd
    def _(comm):
        rank, size = comm.rank, comm.size
        root, ranks, table = size - 1, np.arange(size), numbered((size, size, 2), "i4")
        assert comm.allreduce(rank + 1) == size * (size + 1) // 2
        assert type(comm.allreduce(1.5)) is float and type(comm.allreduce(np.float32(1))) is np.float32
        assert comm.allreduce(1j) == size * 1j and comm.allreduce(rank == 0, "or") is True
        assert_array_equal(comm.allreduce(table[rank].T, "MAX"), table[-1].T)
        mine = table[rank].copy()
        assert comm.allreduce(mine, out=mine) is mine
        assert_array_equal(mine, table.sum(0))
        assert comm.allreduce(rank + 7, lambda lower, higher: lower) == 7
        assert comm.reduce(2, "product", root) == (2**size if rank == root else None)
        best = comm.allreduce(np.array([(-rank, 10 + rank)], latcomm.located("f4")), "min_location")
        assert best.tolist() == [(-root, 10 + root)]
        assert_array_equal(comm.reduce_scatter(table[rank]), table.sum(0)[rank])
        assert_array_equal(comm.broadcast(table[rank].copy(), root), table[root])
        assert_array_equal(comm.allgather(table[rank]), table)
        assert_array_equal(comm.gather(rank, root), ranks if rank == root else None)
        assert_array_equal(comm.scatter(table if rank == root else None, root, out=mine), table[rank])
        assert_array_equal(comm.alltoall(table[rank]), table[:, rank])
        assert comm.sendrecv(rank, (rank + 1) % size, (rank - 1) % size) == (rank - 1) % size

        rows, joined = np.full((rank, 2), rank), np.repeat(ranks, ranks)[:, None] * [1, 1]
        assert_array_equal(comm.allgather(rows, counts=ranks), joined)
        assert_array_equal(comm.gather(rows, root, counts=ranks), joined if rank == root else None)
        assert_array_equal(comm.scatter(joined, counts=ranks, out=np.empty_like(rows)), rows)
        assert_array_equal(comm.reduce_scatter(joined, counts=ranks), size * rows)
        assert_array_equal(
            comm.alltoall(joined, send_counts=ranks, recv_counts=[rank] * size), np.tile(rows, (size, 1))
        )

        value = np.ones(1)
        request = comm.declare_collective("allreduce", value, value)
        request.run()
        request.run()
        assert value == size**2


def test_exact_sums_are_correctly_rounded_on_any_ranks(spmd):
    random = np.random.default_rng(7)
    x, y = random.normal(size=(2, 12, 2000)) * 10.0 ** random.integers(-30, 30, (2, 12, 2000))
    z, w = x + 1j * y, y[::-1] - 1j * x

    def fsum(*arrays):
        return math.fsum(np.ravel(arrays))

    @spmd
    def _(comm):
        mine = np.s_[comm.rank :: comm.size]
        assert comm.exact_sum(x[mine]) == comm.exact_sum(x.T[mine]) == fsum(x)
        assert comm.exact_sum(z[mine]) == complex(fsum(x), fsum(y))
        assert comm.exact_sum(x[mine].astype("f4")) == fsum(x.astype("f4"))
        assert comm.exact_sum(x[:0]) == 0 and comm.exact_sum(0.5) == comm.size / 2
        assert comm.exact_norm2(z[mine]) == fsum(x * x, y * y)
        assert comm.exact_dot(x[mine], np.asfortranarray(y[mine])) == fsum(x * y)
        assert comm.exact_dot(z[mine], w[mine]) == complex(fsum(x * w.real, y * w.imag), fsum(x * w.imag, -y * w.real))

        total, norm = ExactSum().add(1e100).add(1).add(-1e100), ExactSum().add_norm2(x[mine])
        before = copy.copy(total)
        comm.exact_allreduce(total, norm)
        assert (float(before), total.float32(), float(norm)) == (1, comm.size, fsum(x * x))
        request, sums = comm.declare_exact_allreduce(2)
        sums[1].add_dot(x[mine], y[mine])
        request.run()
        assert list(map(float, sums)) == [0, fsum(x * y)]


@pytest.mark.alone
def test_bad_arguments_are_refused():
    def main(comm):
        a = np.zeros(4)
        for call, kind, words in [
            (lambda: comm.grid((4,) * 7), ArgumentError, "limit is 6"),
            (lambda: comm.grid((4, 4), dims=(3, 1)), ArgumentError, "comm_grid_create"),
            (lambda: comm.declare_recv(b"text", 0), ArgumentError, "read-only"),
            (lambda: comm.declare_send(np.zeros((4, 4, 4))[1:3, 1:3, 0], 0), ArgumentError, "evenly spaced"),
            (lambda: comm.declare_send(a, 2), ArgumentError, "2"),
            (lambda: comm.declare_send(a, 0).rebind(a[:2]), ArgumentError, "declared"),
            (lambda: comm.declare_group([a]), TypeError, "Request"),
            (lambda: comm.allreduce(a, out=a[:3]), ArgumentError, "doesn't fit"),
            (lambda: comm.allreduce(a, out=a.astype("f4")), ArgumentError, "float32"),
            (lambda: comm.allreduce(a[:2], out=a[::2]), ArgumentError, "contiguous"),
            (lambda: comm.allreduce(a, "mean"), ArgumentError, "sum, product"),
            (lambda: comm.allreduce(a, "user_op"), ArgumentError, "comm_collective"),
            (lambda: comm.allreduce(a, "max_location"), TypeError, "located"),
            (lambda: comm.allreduce(a.astype("f2")), TypeError, "float16"),
            (lambda: comm.allreduce(True), TypeError, "bool"),
            (lambda: comm.allreduce(2**70), TypeError, "objects"),
            (lambda: comm.allreduce(None), ArgumentError, "out"),
            (lambda: comm.allgather(a, out=a), ArgumentError, "doesn't fit"),
            (lambda: comm.allgather(a, counts=[1, 1]), ArgumentError, "doesn't fit"),
            (lambda: comm.allgather(a, counts=[4]), ArgumentError, "one for each"),
            (lambda: comm.alltoall(a[:3]), ArgumentError, "can't share"),
            (lambda: comm.broadcast(a, root=5), ArgumentError, "root"),
            (lambda: comm.exact_sum(np.arange(3)), TypeError, "int64"),
            (lambda: comm.exact_dot(a, a[:3]), ArgumentError, "shape"),
            (lambda: ExactSum().add(1j), TypeError, "real"),
            (lambda: copy.copy(comm), TypeError, "copied"),
        ]:
            with pytest.raises(kind, match=words):
                call()
        send = comm.declare_send(a, comm.rank)
        group = comm.declare_group([send])
        send.close()
        with pytest.raises(StateError, match="closed"):
            group.start()

    latcomm.run(main, 2, timeout=30)


@pytest.mark.alone
def test_an_operators_exception_comes_out_of_the_call():
    with pytest.raises(ZeroDivisionError):
        latcomm.run(lambda comm: comm.allreduce(1, lambda left, right: 1 // 0), 2)
