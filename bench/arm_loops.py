"""Reads the inner loops of the Arm64 build, and prints a Markdown table of what llvm-mca expects of them.

A loop's figure is its rate of multiply-adds, as a share of that of a loop of nothing but the same instruction.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

OBJDUMP = "aarch64-linux-gnu-objdump"
MCA = "llvm-mca-19"
DEFAULT_BUILD = Path(__file__).parents[1] / "build" / "arm64"
TURNS = 200

# The instructions that each lacks.
CORES = {
    "cortex-a76": {"usmmla", "bfmmla"},
    "neoverse-n1": {"usmmla", "bfmmla"},
    "neoverse-n2": set(),
    "neoverse-v1": set(),
    "neoverse-v2": set(),
}


@dataclass(frozen=True)
class Tile:
    title: str
    isa: str
    file: str
    function: str  # a part of its name
    product: str  # the instruction
    # Where not 1, the loop around the innermost one counts too, and holds this many turns of it.
    inner_turns: int = 1


_ROWS = "run_strip<6, 4, (tenspeed::cpu::baseline::Rows){}>"
DENSE_TILES = [
    Tile("FP32, rows as they lie", "baseline", "gemm", _ROWS.format(0), "fmla"),
    Tile("FP32, rows through pointers", "baseline", "gemm", _ROWS.format(1), "fmla"),
    Tile("FP32, packed rows", "baseline", "gemm", _ROWS.format(3), "fmla"),
    Tile("FP16", "baseline", "arm/fp16_products", "run_strip<6, 4,", "fmla", inner_turns=8),
    Tile("BF16", "baseline", "arm/bf16_products", "run_strip<6, 4,", "bfmmla"),
    Tile("INT8, NEON", "baseline", "integer_products", "run_strip<6, 4>", "smlal"),
    Tile("INT8, dot products", "dotprod", "integer_products", "run_strip<6, 4>", "sdot"),
    Tile("INT8, matrices", "i8mm", "integer_products", "run_strip<6, 4>", "usmmla"),
]
BLOCKWISE_TILES = [
    Tile("INT4, dot products, 8 rows", "dotprod", "arm/span_products", "multiply_tile<4, 8, 1, 32, false>", "sdot"),
    Tile("INT4, dot products, 1 row", "dotprod", "arm/span_products", "multiply_tile<4, 1, 4, 32, false>", "sdot"),
    Tile("INT4, matrices, 8 rows", "i8mm", "arm/span_products", "multiply_tile<4, 8, 1, 32, false>", "usmmla"),
]


def _output(*command: str | Path, text: str | None = None) -> str:
    return subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def _instructions(build: Path, tile: Tile) -> dict[int, str]:
    """Those of the tile's function, by address."""
    path = build / f"src/CMakeFiles/tenspeed_kernels_{tile.isa}.dir/cpu/kernels/{tile.file}.cpp.o"
    functions = _output(OBJDUMP, "-dC", "--no-show-raw-insn", path).split("\n\n")
    (listing,) = (function for function in functions if tile.function in function.partition("\n")[0])
    lines = re.findall(r"^ *([0-9a-f]+):\t(.*?)(?: <.*|\s*//.*)?$", listing, re.MULTILINE)
    return {int(address, 16): text for address, text in lines}


def _products(loop: list[str], tile: Tile) -> list[str]:
    return [line for line in loop if line.startswith(tile.product)]


def inner_loop(build: Path, tile: Tile) -> list[str]:
    """The shortest loop that has the function's longest run of products."""
    code = _instructions(build, tile)

    def between(first: int, last: int) -> list[str]:
        return [text for address, text in code.items() if first <= address <= last]

    branches = {address: re.fullmatch(r"(?:b|b\.\w+|cbn?z)\s.*?([0-9a-f]+)", text) for address, text in code.items()}
    spans = [(int(found[1], 16), last) for last, found in branches.items() if found and int(found[1], 16) < last]

    def around(span: tuple[int, int]) -> list[tuple[int, int]]:
        return [other for other in spans if other != span and other[0] <= span[0] and span[1] <= other[1]]

    innermost = [span for span in spans if not any(span in around(other) for other in spans)]
    first, last = max(innermost, key=lambda span: len(_products(between(*span), tile)))
    loop = between(first, last)
    if tile.inner_turns > 1:
        start, end = min(around((first, last)), key=lambda span: span[1] - span[0])
        loop = between(start, first - 1) + loop * tile.inner_turns + between(last + 1, end)
    return [re.sub(r"^((?:b|b\.\w+|cbn?z)\s.*?)[0-9a-f]+$", r"\1.", line) for line in loop]


def spills(loop: list[str]) -> list[str]:
    """The instructions that move registers to or from the stack."""
    return [line for line in loop if "[sp" in line]


@cache
def _cycles(core: str, loop: tuple[str, ...]) -> float:
    options = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={TURNS}", "-all-views=false", "-summary-view"]
    summary = _output(MCA, *options, text="\n".join(loop))
    return int(re.findall(r"Total Cycles: *(\d+)", summary)[0]) / TURNS


def share_of_peak(loop: list[str], tile: Tile, core: str) -> float:
    products = _products(loop, tile)
    # With 24 sums in turn, none waits for itself.
    name, operands = products[0].split(maxsplit=1)
    result, first, second = (operand.partition(".")[2] for operand in operands.split(", "))
    bare = tuple(f"{name} v{8 + i % 24}.{result}, v0.{first}, v1.{second}" for i in range(96))
    return _cycles(core, bare) / len(bare) * len(products) / _cycles(core, tuple(loop))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.arm_loops", description=__doc__)
    parser.add_argument("--build", type=Path, default=DEFAULT_BUILD, metavar="DIR")
    build = parser.parse_args().build
    print(f"| Loop | Instruction | Spills | {' | '.join(CORES)} |\n|{'---|' * (3 + len(CORES))}")
    for tile in DENSE_TILES + BLOCKWISE_TILES:
        loop = inner_loop(build, tile)
        shares = (
            "-" if tile.product in lacks else f"{share_of_peak(loop, tile, core):.0%}" for core, lacks in CORES.items()
        )
        print(f"| {tile.title} | `{tile.product}` | {len(spills(loop))} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
