#!/usr/bin/env python3
"""The CUDA kernels of W1, W2 and M8, and what they would cost on an H100. It needs no GPU.

    python benchmarks/kernels.py FOLDER            # writes W1.cu, W2.cu and M8.cu
    python benchmarks/kernels.py FOLDER --check    # and reads their machine code

With --check, the exit status is 1 if a kernel is over its budget.
"""

import argparse
import sys
from pathlib import Path

from timing import judged, workload

from acap_jax.core.precision import single_precision
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.results.options import ResultOptions
from acap_jax.runner.simulation import Simulation

WORKLOADS = ("W1", "W2", "M8")
MOST_REGISTERS, MOST_CYCLES, GOAL_CYCLES = 128, 2100, 1500


class SourceOnly(targets.Cuda):
    def __init__(self):
        """It looks for no device."""


@single_precision()
def source(name):
    (group,) = Simulation.of(workload(name, seeds=1), ResultOptions()).groups
    text = FusedEngine.of(group.program, SourceOnly()).kernel.text
    rounding = (option for option in targets.CUDA_OPTIONS if option.startswith("--f"))
    return f"// options: {' '.join(rounding)}\n{text}"


def is_within_budget(name, text):
    from machine_code import cost_on_h100

    cost = cost_on_h100(text)
    line = f"{name}: {cost.registers} registers, {cost.spilt_bytes} bytes spilt"
    passes = cost.spilt_bytes == 0
    if name == "W1":
        verdict, is_quick = judged(cost.cycles, MOST_CYCLES, GOAL_CYCLES)
        line += f", {cost.inner_loops} inner loops, {cost.cycles:,} cycles a slot {verdict}"
        passes &= is_quick and cost.registers <= MOST_REGISTERS and not cost.inner_loops
    print(line + " OVER BUDGET" * (not passes))
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--check", action="store_true", help="needs the package's dev extra")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    passes = True
    for name in WORKLOADS:
        (arguments.folder / f"{name}.cu").write_text(text := source(name))
        passes &= not arguments.check or is_within_budget(name, text)
    return int(not passes)


if __name__ == "__main__":
    sys.exit(main())
