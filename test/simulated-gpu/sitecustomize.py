"""Activates the CPU kernels in each process that the worker's parent forks."""

import importlib
import os
import sys


def activate_once():
    if "torch" in sys.modules and "cpu_kernels" not in sys.modules:
        importlib.import_module("cpu_kernels").activate()


os.register_at_fork(after_in_child=activate_once)
