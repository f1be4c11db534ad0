# generate.py derives the module from the C headers. A test checks every name that the package takes from it.
from typing import Any

ffi: Any
lib: Any
