"""Exceptions, Ctrl-C, lifetimes, mpi4py, and the match with the C headers."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from conftest import LAUNCHED

import latcomm
from latcomm import StateError
from latcomm._native import ffi, lib

alone = pytest.mark.alone
LAUNCHER = shlex.split(os.environ.get("LAUNCHER", ""))
needs_mpi = pytest.mark.skipif(latcomm.BACKEND != "mpi", reason="this build has no MPI")


def script(text, ranks=None, module_in=None, **environment):
    arguments = ["-c", f"import latcomm, numpy\n{text}"]
    if module_in:
        (module_in / "solver.py").write_text(arguments[1])
        arguments = ["-m", "solver"]
    command = [*([*LAUNCHER, str(ranks)] if ranks else []), sys.executable, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=os.environ | environment, cwd=module_in
    )


@alone
def test_run_returns_each_ranks_result():
    assert latcomm.run(lambda comm: (comm.rank, comm.size), ranks=3) == [(0, 3), (1, 3), (2, 3)]
    assert latcomm.run(lambda comm: latcomm.run(lambda inner: inner.allreduce(comm.rank), 2), 2) == [[0, 0], [2, 2]]
    for ranks in (0, 5000):
        with pytest.raises(latcomm.ArgumentError, match="1 to 4096"):
            latcomm.run(print, ranks)
    with pytest.raises(TypeError, match="no option 'time_out'"):
        latcomm.run(print, 1, time_out=1)


@alone
def test_a_frozen_exception_comes_back():
    @dataclass(frozen=True)
    class DivergedError(Exception):
        iteration: int

    def solve(comm):
        raise DivergedError(3)

    with pytest.raises(DivergedError):
        latcomm.run(solve, 2)


@alone
@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_rank_does_not_wait_to_end_its_clone(failing):
    seen = []

    def solve(comm):
        clone = comm.clone(stats=True, timeout=20)
        if clone.rank == failing:
            raise ValueError("diverged")
        try:
            comm.barrier()
        except latcomm.Error as error:
            seen.append(type(error))
            raise

    with pytest.raises(ValueError, match="diverged"):
        latcomm.run(solve, 2, timeout=3)
    assert seen == [latcomm.PeerError]


@alone
@pytest.mark.parametrize("option", ["stats", "trace"])
def test_an_exception_leaves_a_clones_block_while_another_rank_waits_elsewhere(option, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("latcomm._handle.SECONDS_TO_END_AFTER_FAILURE", 0.1)
    seen = []

    def solve(comm):
        with comm.clone(**{option: True if option == "stats" else tmp_path}, timeout=20):
            if comm.rank == 0:
                raise ValueError("diverged")
            with pytest.raises(latcomm.Error) as caught:
                comm.barrier()
            seen.append(caught.type)

    with pytest.raises(ValueError, match="diverged"):
        latcomm.run(solve, 2, timeout=10)
    assert seen == [latcomm.PeerError]
    assert re.search(r"could not be concluded: .*rank 0: interrupted", capfd.readouterr().err)


@alone
def test_ranks_that_all_leave_a_clones_block_by_an_exception_conclude_its_statistics(monkeypatch, capfd):
    monkeypatch.setattr("latcomm._handle.SECONDS_TO_END_AFTER_FAILURE", 60)

    def solve(comm):
        with suppress(ValueError), comm.clone(stats=True) as clone:
            with clone.region("solver"):
                time.sleep(0.1 * comm.rank)  # rank 0 waits for long enough to ask whether it is interrupted
            raise ValueError("diverged")
        return clone.closed, comm.allreduce(1)

    assert latcomm.run(solve, 2) == [(True, 2)] * 2
    log = capfd.readouterr().err
    assert "solver" in log and "could not be concluded" not in log


def test_a_split_that_one_rank_refuses_fails_on_all(spmd):
    @spmd
    def _(comm):
        with pytest.raises(TypeError if comm.rank == 0 else latcomm.ArgumentError):
            comm.split(0.5 if comm.rank == 0 else 0)
        assert comm.split(0).size == comm.size


@alone
def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("COMM_SHM", "perhaps")
    with pytest.raises(latcomm.Error, match="COMM_SHM"):
        latcomm.run(print, 2)


def test_a_ranks_exception_comes_back_with_its_traceback_and_the_others_end(spmd):
    def diverge():
        raise FloatingPointError("the solver diverged")

    def main(comm):
        field = np.zeros(2)
        halo = comm.grid(dims=[0]).halo(field)
        with halo.exchanging(field):
            if comm.rank == comm.size - 1:
                diverge()
        comm.barrier()

    with pytest.raises((FloatingPointError, latcomm.PeerError) if LAUNCHED else FloatingPointError) as caught:
        spmd(main)
    assert re.search(r"in diverge.*the solver diverged", "".join(traceback.format_exception(caught.value)), re.DOTALL)


@alone
def test_a_deadlock_and_a_timeout_are_exceptions():
    with pytest.raises(latcomm.DeadlockError):
        latcomm.run(lambda comm: comm.recv(np.zeros(1), 1 - comm.rank), 2)

    def main(comm):
        recv = comm.declare_recv(np.zeros(1), 0).start()
        with pytest.raises(TimeoutError):
            recv.wait()
        comm.send(1.0, 0)
        recv.wait()

    latcomm.run(main, 1, timeout=0.05)


@alone
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_wait_releases_the_gil_and_ctrl_c_ends_it(ranks):
    main_thread, timers, ended = threading.get_ident(), [], []

    def main(comm):
        try:
            while comm.rank == 2:  # never in a long wait
                comm.progress()
            request = comm.declare_recv(np.zeros(1), comm.rank).start()
            if comm.rank == 0:
                timers.append(threading.Timer(0.05, signal.pthread_kill, (main_thread, signal.SIGINT)))
                timers[0].start()
            while True:
                with suppress(latcomm.DeadlockError):  # a lone rank finds one if the timer is late
                    request.wait()
        except KeyboardInterrupt:
            ended.append(comm.rank)
            raise

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            latcomm.run(main, ranks)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert sorted(ended) == list(range(ranks))


@pytest.mark.skipif(not LAUNCHED, reason="it needs processes, whose waits find no deadlock")
def test_ctrl_c_ends_the_wait_of_a_process_which_can_then_go_on():
    def main(comm):
        value = np.zeros(1)
        request = comm.declare_recv(value, (comm.rank + 1) % comm.size).start()
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            request.wait()
        signal.signal(signal.SIGINT, previous)
        comm.barrier()
        comm.send(5.0, (comm.rank - 1) % comm.size)
        request.wait()
        return value[0]

    assert latcomm.run(main) == [5]


@alone
def test_a_handle_serves_its_own_rank_and_one_thread_at_a_time():
    comms = {}

    def main(comm):
        comms[comm.rank] = comm
        comm.barrier()
        for call in (comms[1 - comm.rank].barrier, comms[1 - comm.rank].close):
            with pytest.raises(StateError, match=f"belongs to rank {1 - comm.rank}"):
                call()
        with comm.clone() as clone, ThreadPoolExecutor(1) as pool:
            assert pool.submit(clone.allreduce, 1).result() == 2
        with pytest.raises(StateError, match="in another call"):
            comm.grid(dims=[2], order=lambda coords: comm.barrier())

    latcomm.run(main, 2)
    with pytest.raises(StateError, match="closed"):
        comms[0].barrier()


@alone
def test_dropped_handles_are_freed_unless_they_are_started():
    def main(comm):
        idle, busy = np.zeros(1), np.zeros(1)
        references = weakref.ref(idle), weakref.ref(busy)
        comm.declare_recv(idle, 0)
        comm.declare_recv(busy, 0).start()
        del idle, busy
        comm.send(3.0, 0)
        assert references[0]() is None and references[1]() is not None

    with pytest.warns(RuntimeWarning, match="abandoned"):
        latcomm.run(main, 1)


@alone
def test_init_ends_quietly_at_exit_with_everything_left_open():
    result = script(
        "comm = latcomm.init(); field = numpy.ones(2); halo = comm.grid(dims=[0]).halo(field); halo.exchange(field)\n"
        "ghost = halo.ghost(latcomm.face(0, 1)); clone = comm.clone(); halo.start(field); print(ghost)"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "[1.]\n", "")


@alone
@needs_mpi
@pytest.mark.parametrize("as_module", [False, True])
def test_an_uncaught_exception_ends_a_job_on_several_hosts(as_module, tmp_path):
    text = "with latcomm.init() as comm:\n comm.rank and 1 // 0\n comm.recv(numpy.zeros(1), 1)"
    result = script(text, 2, module_in=tmp_path if as_module else None, COMM_RANKS_PER_HOST="1")
    assert result.returncode and "ZeroDivisionError" in result.stderr


@alone
@needs_mpi
def test_mpi4py_communicators():
    pytest.importorskip("mpi4py")
    vendor = script("import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])")
    is_same_mpi = vendor.stdout.strip().replace(" ", "").lower() == os.environ["MPI_KIND"]
    result = script(
        """
from mpi4py import MPI
world = MPI.COMM_WORLD
with latcomm.adopt(world.Split(0, -world.rank)) as comm:
    assert comm.rank == 1 - world.rank and comm.allreduce(world.rank) == 1
    assert comm.to_mpi4py().allgather(world.rank) == [1, 0]
for wrong, kind in (MPI.COMM_NULL, latcomm.ArgumentError), (world.group, TypeError):
    try:
        latcomm.adopt(wrong)
    except kind:
        continue
    raise AssertionError(wrong)
assert world.allreduce(1) == 2
""",
        2 if is_same_mpi else None,
    )
    if is_same_mpi:
        assert result.returncode == 0, result.stderr
    else:
        assert result.returncode == 1 and re.search(r"latcomm\S*Error: .*MPI", result.stderr), result.stderr


@needs_mpi
@pytest.mark.skipif(not LAUNCHED, reason="it needs a launcher")
def test_a_communicator_is_adopted_by_its_fortran_handle():
    """mpi4py is built for one MPI only. This takes the same path on the others."""

    def main(comm):
        class Native:
            Is_inter = None

            def py2f(self):
                return part._resource.fetch("int", lib.comm_export_fint)

        part = comm.split(0, -comm.rank)
        with latcomm.adopt(Native()) as adopted:
            assert list(adopted.allgather(comm.rank)) == list(reversed(range(comm.size)))

    latcomm.run(main)


@alone
def test_the_package_agrees_with_the_headers():
    package = Path(latcomm.__file__).parent
    assert (package / "py.typed").exists()
    source = "".join(path.read_text() for path in package.glob("*.py"))
    names = set(re.findall(r"\b_?lib\.(\w+)", source))
    assert len(names) > 100 and names <= set(dir(lib))
    statuses = {kind.status for kind in latcomm.Error.__subclasses__() if kind.__name__ in latcomm.__all__}
    assert statuses == set(ffi.typeof("comm_status_t").elements) - {lib.COMM_OK}
    members = {name for name, _ in ffi.typeof("comm_options_t").fields}
    assert set(latcomm.Options.__annotations__) == members - {"size", "backend", "ranks", "log", "log_arg"}
