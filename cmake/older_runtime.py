"""Edits 64-bit ELF files in place, so that they also load beside the libstdc++ and libgcc_s of GCC 11.

A process has one libstdc++, often the system's. conda-forge's libraries are built with a newer GCC, and need its
runtime for just the three functions below. The loader checks a file's list of symbol versions before it binds anything,
so those versions are taken off the list, and their functions become unversioned.
"""

import argparse
import struct
from pathlib import Path

# GCC 11 has this under an older version, which differs only when a waiting thread is cancelled.
RENUMBERED = {b"_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"}
# GCC 11 lacks these, so they become weak. RE2 calls the first to end the process when an exception leaves a noexcept
# function, which a call to null does too. Highway calls the second to print float16 vectors, which Frit never does.
OPTIONAL = {b"__cxa_call_terminate", b"__extendhfdf2"}
VERSIONS = {b"GLIBCXX_3.4.30", b"CXXABI_1.3.15", b"GCC_12.0.0"}

# From elf.h.
SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_VERNEED, SHT_GNU_VERSYM = 6, 11, 0x6FFFFFFE, 0x6FFFFFFF
DT_SONAME, STB_WEAK, STT_FUNC, VER_NDX_GLOBAL = 14, 2, 2, 1


def section(elf: bytearray, section_type: int, size: int) -> tuple[range, int]:
    """Where each record of a section starts, and where the section's strings do."""
    table, stride, count = struct.unpack_from("=40xQ10xHH", elf)
    sections = [struct.unpack_from("=4xI16xQQI", elf, table + index * stride) for index in range(count)]
    for kind, start, length, strings in sections:
        if kind == section_type:
            return range(start, start + length, size), sections[strings][1]
    return range(0), 0


def text_at(elf: bytearray, at: int) -> bytes:
    return bytes(elf[at : elf.index(0, at)])


def release(elf: bytearray, version_index: int) -> bool:
    """Frees the symbols of a version from it, unless one of them is not known to be safe."""
    symbols, strings = section(elf, SHT_DYNSYM, 24)
    bound = {
        text_at(elf, strings + struct.unpack_from("=I", elf, symbol)[0]): (symbol, version)
        for symbol, version in zip(symbols, section(elf, SHT_GNU_VERSYM, 2)[0], strict=True)
        if struct.unpack_from("=H", elf, version)[0] == version_index
    }
    if not bound.keys() <= RENUMBERED | OPTIONAL:
        return False
    for name, (symbol, version) in bound.items():
        struct.pack_into("=H", elf, version, VER_NDX_GLOBAL)
        if name in OPTIONAL:
            elf[symbol + 4] = STB_WEAK << 4 | STT_FUNC
    return True


def chain(elf: bytearray, at: int) -> list[int]:
    """The records of a linked list. Each holds, 12 bytes in, the distance to the next."""
    [step] = struct.unpack_from("=12xI", elf, at)
    return [at, *(chain(elf, at + step) if step else [])]


def drop_versions(elf: bytearray) -> None:
    """The needs are a list of libraries, each of which has a list of versions."""
    needs, strings = section(elf, SHT_GNU_VERNEED, 16)
    for library in chain(elf, needs[0]) if needs else []:
        versions = chain(elf, library + struct.unpack_from("=8xI", elf, library)[0])
        for at in list(versions):
            index, name = struct.unpack_from("=6xHI", elf, at)
            if len(versions) > 1 and text_at(elf, strings + name) in VERSIONS and release(elf, index):
                versions.remove(at)
        struct.pack_into("=H", elf, library + 2, len(versions))
        struct.pack_into("=I", elf, library + 8, versions[0] - library)
        for at, following in zip(versions, [*versions[1:], versions[-1]], strict=True):
            struct.pack_into("=I", elf, at + 12, following - at)


def rename(elf: bytearray, soname: bytes) -> None:
    entries, strings = section(elf, SHT_DYNAMIC, 16)
    for at in entries:
        tag, offset = struct.unpack_from("=qQ", elf, at)
        if tag == DT_SONAME:
            room = len(text_at(elf, strings + offset))
            assert len(soname) <= room, "the new soname takes the place of the old one"
            struct.pack_into(f"{room}s", elf, strings + offset, soname)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="links, and files of other kinds, are passed over")
    parser.add_argument("--rename", action="store_true", help="make each file's name its soname")
    arguments = parser.parse_args()
    for path in arguments.files:
        if path.is_symlink() or not (original := path.read_bytes()).startswith(b"\x7fELF"):
            continue
        elf = bytearray(original)
        drop_versions(elf)
        if arguments.rename:
            rename(elf, path.name.encode())
        if elf != original:
            path.write_bytes(elf)


if __name__ == "__main__":
    main()
