"""Writes the C source of latcomm._native, whose declarations are those of the public headers.

Usage: generate.py COMPILER INCLUDE_DIRECTORY OUTPUT
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cffi

OWN_DECLARATIONS = """
static char *const BACKEND;
int exchange_repeatedly(comm_halo_t *halo, const void *field, int count);

extern "Python" {
    int rank_main(comm_t *comm, void *arg);
    bool is_interrupted(void *arg);
    int rank_of(const int *coords, void *arg);
    void combine(void *left, const void *right, size_t count, void *arg);
}
"""

OWN_SOURCE = """
#include <comm_cuda.h>

/* The benchmark's baseline. */
static int exchange_repeatedly(comm_halo_t *halo, const void *field, int count)
{
    for (int i = 0; i < count; i++) {
        COMM_TRY(comm_halo_start(halo, field));
        COMM_TRY(comm_halo_wait(halo));
    }
    return COMM_OK;
}
"""


def declarations(compiler: str, include: Path) -> str:
    """The headers after preprocessing, without what cffi can't parse: attributes and the bodies of inline functions."""
    with tempfile.TemporaryDirectory() as stubs:
        for name in ("stdbool.h", "stddef.h", "stdint.h"):  # cffi knows their types already
            Path(stubs, name).touch()
        command = [compiler, "-E", "-P", "-nostdinc", f"-I{stubs}", "-D__attribute__(x)=", str(include / "comm_cuda.h")]
        text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return re.sub(r"\binline ([^{]*?)\s*^\{.*?^\}", r"\1;", text, flags=re.DOTALL | re.MULTILINE)


def main(compiler: str, include: str, output: str) -> None:
    ffi = cffi.FFI()
    ffi.cdef(declarations(compiler, Path(include)) + OWN_DECLARATIONS)
    ffi.set_source("latcomm._native", OWN_SOURCE, compiler_verbose=False)
    Path(output).unlink(missing_ok=True)  # cffi would leave an unchanged file with its old time
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
