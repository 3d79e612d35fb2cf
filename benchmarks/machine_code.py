"""What a kernel's slot loop costs on an H100, read from its machine code.

The cycles are the stall counts along the loop's usual path: the least time for one warp, with no
wait for memory. An inner loop counts once, so they mean something only where there is none.
"""

import importlib.metadata
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from acap_jax.engines.fused import targets

PHILOX = re.compile("0x2daee0ad|0x326172a9|0xd2511f53|0xcd9e8d57")
LINE = re.compile(r"/\*([0-9a-f]{4,6})\*/\s+(.*?);\s*/\* 0x\w+ \*/\s*/\* 0x(\w+) \*/")


class Instruction(NamedTuple):
    address: int
    text: str
    stall: int


class Cost(NamedTuple):
    registers: int
    spilt_bytes: int
    """The size of its stack, which is where registers are spilt to."""
    cycles: int
    inner_loops: int


def dump(binary, option):
    files = importlib.metadata.files("nvidia-cuda-cuobjdump")
    tool = next(Path(file.locate()) for file in files if file.name == "cuobjdump")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(binary)
        beside = {"PATH": str(tool.parent)}  # where it finds nvdisasm
        return subprocess.check_output([tool, option, file.name], text=True, env=beside)


def is_rare(code):
    """The slow path of a division, or tent's powers where alpha is not 1."""

    def count(name):
        return sum(name in instruction.text for instruction in code)

    return (len(code) < 10 and count("CALL")) or (count("MUFU.EX2") >= 8 and not count("LDG"))


def slot_loop(code):
    """The usual path through the smallest loop that draws the random numbers; its inner loops."""
    jumps = [
        (i.address, int(target[1], 16))
        for i in code
        if "BRA" in i.text and (target := re.search(r"0x([0-9a-f]+)$", i.text))
    ]
    draws = [i.address for i in code if PHILOX.search(i.text)]
    loops = {(to, at): sum(to <= d <= at for d in draws) for at, to in jumps if to < at}
    drawing = [loop for loop, count in loops.items() if count >= 0.7 * max(loops.values())]
    start, end = min(drawing, key=lambda loop: loop[1] - loop[0])
    body, skipped = [i for i in code if start <= i.address <= end], set()
    for at, to in jumps:
        if start <= at < to <= end and is_rare(over := [i for i in body if at < i.address < to]):
            skipped.update(over)
    return [i for i in body if i not in skipped], sum(start < a and b < end for a, b in loops)


def cost_on_h100(source):
    binary = targets.cubin(source, "90")
    code = [
        Instruction(int(address, 16), text.strip(), int(control, 16) >> 41 & 15)
        for address, text, control in LINE.findall(dump(binary, "-sass"))
    ]
    usual, inner_loops = slot_loop(code)
    used = re.search(r"REG:(\d+) STACK:(\d+)", dump(binary, "-res-usage"))
    return Cost(int(used[1]), int(used[2]), sum(i.stall for i in usual), inner_loops)
