"""Arrays with __cuda_array_interface__, on a GPU or the CUDA stand-in, whose memory the host can't touch."""

import math

import numpy as np
import pytest
from conftest import around, numbered
from numpy.testing import assert_array_equal

import latcomm
from latcomm import face
from latcomm._native import ffi, lib


class OnDevice:
    """Stands in for CuPy. Its memory is a ghost of a plan made through C, and it copies by messages to itself."""

    def __init__(self, comm, values, stream=None):
        self.grid = comm.team([comm.rank]).grid(dims=[1])
        options = {"size": ffi.sizeof("comm_halo_options_t"), "local": [1], "site_bytes": values.nbytes}
        options |= {"device": True, "ghosts": lib.COMM_GHOSTS_FIXED}
        plan = self.grid._resource.create(
            "comm_halo_t", lib.comm_halo_create, ffi.new("comm_halo_options_t *", options)
        )
        resource = self.grid._resource
        type(resource)("memory", resource.family, plan, lib.comm_halo_free, [resource])
        address = int(ffi.cast("uintptr_t", lib.comm_halo_ghost(plan, 0, face(0, 1))))
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": values.shape,
            "typestr": values.dtype.str,
            "stream": stream,
        }
        copy(comm, np.ascontiguousarray(values), self)


def copy(comm, source, destination):
    comm.declare_group([comm.declare_recv(destination, comm.rank), comm.declare_send(source, comm.rank)]).run()
    return destination


def download(comm, array):
    interface = array.__cuda_array_interface__
    return copy(comm, array, np.empty(interface["shape"], interface["typestr"]))


def has_gpu(comm):
    return comm._resource.fetch("comm_cuda_device_t", lib.comm_cuda_device, comm.rank).ordinal >= 0


def test_device_arrays(spmd):
    whole = numbered((8, 4, 3)) / 7

    def main(comm):
        if not has_gpu(comm):
            return False
        grid = comm.grid((8, 4), dims=(0, 1))
        block = grid.block()
        field = OnDevice(comm, whole[block.slices])
        with pytest.raises(latcomm.ArgumentError, match="allocate"):
            grid.halo(field)
        halo = grid.halo(field, allocate=lambda n: OnDevice(comm, np.zeros(n, "u1")))
        halo.exchange(field)
        assert_array_equal(download(comm, halo.device_ghost(face(0, -1))), around(whole, block, [[-1], range(4)]))
        with pytest.raises(latcomm.ArgumentError, match="on the GPU"):
            halo.start(whole[block.slices].copy())

        wide = OnDevice(comm, np.pad(whole[block.slices], [(1, 1), (1, 1), (0, 0)]), stream=1)
        halo = grid.halo(wide, ghosts="border", corners=True)
        halo.exchange(wide)
        assert_array_equal(download(comm, wide), around(whole, block, [range(-1, n + 1) for n in block.local]))
        assert_array_equal(download(comm, halo.device_ghost(face(0, -1))), around(whole, block, [[-1], range(4)]))

        assert comm.exact_sum(field) == math.fsum(whole.flat)
        assert comm.exact_dot(field, field) == math.fsum((whole * whole).flat)
        gathered = np.zeros_like(whole)
        grid.declare_gather_field(field, gathered).run()
        assert_array_equal(gathered, whole * (comm.rank == 0))
        ones = OnDevice(comm, np.ones(3))
        assert list(download(comm, comm.allreduce(ones, out=ones))) == [comm.size] * 3
        return True

    if not all(spmd(main, gpu=True)):
        pytest.skip("there is no GPU and no stand-in")


@pytest.mark.alone
def test_an_interface_that_points_to_no_device_memory_is_refused():
    class Impostor:
        def __init__(self):
            self.__cuda_array_interface__ = {"version": 3, "data": (4096, False), "shape": (4,), "typestr": "<f8"}

    with pytest.raises(latcomm.ArgumentError, match="isn't in device"):
        latcomm.run(lambda comm: comm.exact_sum(Impostor()), 1)


@pytest.mark.alone
def test_a_call_waits_for_the_stream_that_an_array_names(monkeypatch):
    streams = []

    class Library:
        """No call of latcomm's makes a stream, so this notes the one that it is asked to wait for."""

        def __getattr__(self, name):
            return getattr(lib, name)

        def comm_cuda_synchronize(self, comm, stream):
            streams.append(int(ffi.cast("uintptr_t", stream)))
            return lib.COMM_OK

    def main(comm):
        if not has_gpu(comm):
            pytest.skip("there is no GPU and no stand-in")
        array = OnDevice(comm, np.ones(3), stream=64)
        array.__cuda_array_interface__["stream"] = 128
        assert comm.exact_sum(array) == 3
        with pytest.raises(latcomm.ArgumentError, match="stream"):
            latcomm.ExactSum().add(array)

    monkeypatch.setattr("latcomm._handle.lib", Library())
    latcomm.run(main, 1)
    assert streams == [64, 128]
