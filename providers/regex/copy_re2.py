"""Copies a 64-bit libre2.so, which is the first argument, so that it also loads beside the libstdc++ of GCC 12.

A process has one libstdc++, often the system's. conda-forge's RE2 needs GCC 14's for a single function, which ends the
process when an exception leaves a noexcept function. The copy makes that function and its symbol version weak, so the
loader does without them; the call then ends the process too. The copy's soname is its file name, the second argument.
"""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

FUNCTION, VERSION = b"__cxa_call_terminate", b"CXXABI_1.3.15"

# From elf.h.
SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_VERNEED = 6, 11, 0x6FFFFFFE
DT_SONAME, STB_WEAK, STT_FUNC, VER_FLG_WEAK = 14, 2, 2, 2


def records(elf: bytearray, section_type: int, size: int) -> Iterator[tuple[int, int]]:
    """Where each record of a section starts, and where the section's strings do."""
    table, stride, count = struct.unpack_from("=40xQ10xHH", elf)
    sections = [struct.unpack_from("=4xI16xQQI", elf, table + index * stride) for index in range(count)]
    for kind, start, length, strings in sections:
        if kind == section_type:
            yield from ((at, sections[strings][1]) for at in range(start, start + length, size))


def text_at(elf: bytearray, at: int) -> bytes:
    return bytes(elf[at : elf.index(0, at)])


def weaken(elf: bytearray) -> None:
    for at, strings in records(elf, SHT_DYNSYM, 24):
        if text_at(elf, strings + struct.unpack_from("=I", elf, at)[0]) == FUNCTION:
            elf[at + 4] = STB_WEAK << 4 | STT_FUNC
    # Each library's record is followed by one for each of its versions, of the same size.
    versions_left = 0
    for at, strings in records(elf, SHT_GNU_VERNEED, 16):
        if versions_left == 0:
            [versions_left] = struct.unpack_from("=2xH", elf, at)
            continue
        versions_left -= 1
        if text_at(elf, strings + struct.unpack_from("=8xI", elf, at)[0]) == VERSION:
            struct.pack_into("=H", elf, at + 4, VER_FLG_WEAK)


def rename(elf: bytearray, soname: bytes) -> None:
    for at, strings in records(elf, SHT_DYNAMIC, 16):
        tag, offset = struct.unpack_from("=qQ", elf, at)
        if tag == DT_SONAME:
            room = len(text_at(elf, strings + offset))
            assert len(soname) <= room, "the new soname takes the place of the old one"
            struct.pack_into(f"{room}s", elf, strings + offset, soname)


def main(source: Path, target: Path) -> None:
    elf = bytearray(source.read_bytes())
    weaken(elf)
    rename(elf, target.name.encode())
    target.write_bytes(elf)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
