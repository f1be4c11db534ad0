"""Lets pip build the Python package with CMake. CMAKE_ARGS holds further options, such as -DCOMM_BACKEND=mpi."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class BuildWithCMake(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if not shutil.which("cmake"):
            sys.exit("building latcomm needs CMake 3.21 or later, a C compiler and zlib's headers")
        build = Path(self.build_temp).resolve()
        shutil.rmtree(build, ignore_errors=True)  # CMake would remember an earlier build's backend
        options = ["-DCOMM_PYTHON=ON", "-DCOMM_PROGRAMS=OFF", "-DBUILD_TESTING=OFF", "-DCOMM_PYTHON_INSTALL_DIR=."]
        options += [f"-DPython3_EXECUTABLE={sys.executable}", *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        for arguments in (
            ["-S", str(ROOT), "-B", str(build), *options],
            ["--build", str(build), "--target", "latcomm_python", "--parallel", jobs],
            ["--install", str(build), "--component", "python", "--prefix", str(build / "staged")],
        ):
            subprocess.run(["cmake", *arguments], check=True)
        module = Path(self.get_ext_fullpath(ext.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(build / "staged/latcomm/_native.abi3.so", module)


setup(
    version=".".join(re.findall(r"#define COMM_VERSION_\w+ (\d+)", (ROOT / "include/comm/base.h").read_text())),
    ext_modules=[Extension("latcomm._native", [], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithCMake},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
