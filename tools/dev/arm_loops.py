"""Prints a Markdown table of the hot loops of an Arm64 build, as llvm-mca estimates them.

A core's peak is its estimate for the loop's multiplying instruction alone. The model has every load hit the first-level
cache, so these are bounds and no measurement.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

CORES = ("cortex-a72", "neoverse-n1", "neoverse-v1", "neoverse-v2")
# For each instruction: its multiply-adds, the first of the cores that has it, and a use of it that sums into `{}`.
INSTRUCTIONS = {
    "fmla": (4, 0, "fmla v{}.4s, v30.4s, v15.s[0]"),
    "smlal": (4, 0, "smlal v{}.4s, v30.4h, v15.h[0]"),
    "smlal bytes": (8, 0, "smlal v{}.8h, v30.8b, v15.8b"),
    "sdot": (16, 1, "sdot v{}.4s, v30.16b, v15.4b[0]"),
    "usmmla": (32, 2, "usmmla v{}.4s, v30.16b, v15.16b"),
    "bfdot": (8, 2, "bfdot v{}.4s, v30.8h, v15.2h[0]"),
    "bfmmla": (16, 2, "bfmmla v{}.4s, v30.8h, v15.8h"),
}


@dataclass(frozen=True)
class Loop:
    name: str
    source: str
    function: str  # A pattern for its demangled name.
    instruction: str
    last_core: int = len(CORES) - 1  # Later ones use another loop.


LOOPS = [
    Loop("float32, 6×16", "float_tile.cc", r"MultiplyTiles<\S*Float32Format, 6, 4>", "fmla"),
    Loop("int8, 4×16", "neon/integer_tile.cc", r"MultiplyTile<.*Widening, 4>", "smlal", 0),
    Loop("int8, 6×16", "neon/integer_tile.cc", r"MultiplyTile<.*SignedDot, 6>", "sdot", 1),
    Loop("int8, 6×16", "neon/integer_tile.cc", r"MultiplyTile<.*Squares, 6>", "usmmla"),
    Loop("bfloat16, 6×16", "arm.cc", r"MultiplySquares", "bfmmla"),
    Loop("bfloat16, 6×16", "arm.cc", r"MultiplyTiles<.*PairFormat, 6, 4>", "bfdot"),
    Loop("int4, 2×8", "arm.cc", r"MultiplyPanels<.*WideningProducts>, false>", "smlal bytes", 0),
    Loop("int4, 4×8", "arm.cc", r"MultiplyPanels<.*DotProducts>, false>", "sdot"),
]


def disassemble(path: Path, function: str) -> dict[int, str]:
    command = ["llvm-objdump-22", "--disassemble", "--demangle", "--no-show-raw-insn", "--mattr=+all", str(path)]
    for text in subprocess.check_output(command, text=True).split("\n\n"):
        if re.search(function, text.partition("\n")[0]):
            lines = re.findall(r"(?m)^ *([0-9a-f]+): +\t([^<\n]*)", text)
            return {int(address, 16): line.partition("//")[0].strip() for address, line in lines}
    raise SystemExit(f"arm_loops: {path} has no function {function}")


def multiplications(lines: list[str], instruction: str) -> int:
    return sum(re.match(rf"{instruction.split()[0]}2?\s", line) is not None for line in lines)


def hottest_loop(code: dict[int, str], instruction: str) -> list[str]:
    """Of the innermost loops that multiply, the one that multiplies most."""
    spans = [
        (int(match[1], 16), address)
        for address, line in code.items()
        if (match := re.match(r"(?:b\.\w+|b|cbn?z|tbn?z)\s.*0x([0-9a-f]+)$", line)) and int(match[1], 16) <= address
    ]
    bodies = {span: [line for address, line in code.items() if span[0] <= address <= span[1]] for span in spans}
    loops = {span: body for span, body in bodies.items() if multiplications(body, instruction) > 0}
    inner = [body for a, body in loops.items() if not any(a != b and a[0] <= b[0] and b[1] <= a[1] for b in loops)]
    return max(inner, key=lambda body: multiplications(body, instruction))


def cycles(lines: list[str], core: str) -> float:
    turns = 200
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={turns}", "-all-views=false"]
    report = subprocess.check_output([*command, "-summary-view"], input="\n".join(lines), text=True)
    [total] = re.findall(r"Total Cycles: +(\d+)", report)
    return int(total) / turns


def describe(loop: Loop, folder: Path) -> list[str]:
    width, first_core, example = INSTRUCTIONS[loop.instruction]
    body = hottest_loop(disassemble(folder / f"{loop.source}.o", loop.function), loop.instruction)
    count = multiplications(body, loop.instruction)
    loads = sum(2 if line.startswith("ldp") else line.startswith("ld") for line in body)
    alone = [example.format(register) for register in range(30) if register != 15]
    shares = [
        f"{count * cycles(alone, core) / len(alone) / cycles(body, core):.0%}"
        if first_core <= index <= loop.last_core
        else ""
        for index, core in enumerate(CORES)
    ]
    return [loop.name, f"`{loop.instruction.split()[0]}`", f"{count * width / loads:.1f}", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-arm64", description=__doc__)
    parser.add_argument("build", type=Path)
    folder = parser.parse_args().build / "CMakeFiles/frit_cpu.dir/providers/cpu/microkernels"
    heading = ["Tile", "Instruction", "Multiply-adds per register loaded", *CORES]
    for row in [heading, ["---", "---", *["---:"] * (1 + len(CORES))], *(describe(loop, folder) for loop in LOOPS)]:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
