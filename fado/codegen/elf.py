"""Loads object code on x86-64 Linux. Importing LLVM would cost more than a short script's work."""

import ctypes
import mmap
import os
import struct
import sys

SUPPORTED = sys.platform == "linux" and os.uname().machine == "x86_64"

_SYMBOL_TABLE, _RELOCATIONS, _ALLOCATED, _WRITABLE = 2, 4, 2, 1
_ABSOLUTE, _RELATIVE, _THROUGH_TABLE = {1}, {2, 4}, {9, 41, 42}
_JUMP = b"\xff\x25\x02\0\0\0\0\0"  # to the address in the 8 bytes that follow


def load(code: bytes, imports: dict[str, int]) -> tuple[int, object] | None:
    """The address of ``entry`` and its memory, or None if the job needs LLVM's own linker."""
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = list(struct.iter_unpack("<IIQQQQIIQQ", code[table : table + 64 * count]))
    contents = [code[section[4] : section[4] + section[5]] for section in sections]

    image, starts = bytearray(), {}
    for number, (_, _, flags, *_, alignment, _) in enumerate(sections):
        if flags & _WRITABLE:
            return None
        if flags & _ALLOCATED:
            image += bytes(-len(image) % max(alignment, 1))
            starts[number] = len(image)
            image += contents[number]

    process = ctypes.CDLL(None)
    symbols = next(n for n, section in enumerate(sections) if section[1] == _SYMBOL_TABLE)
    names, places, imported = contents[sections[symbols][6]], list[int](), set[int]()
    for name_at, _, _, home, value, _ in struct.iter_unpack("<IBBHQQ", contents[symbols]):
        name = names[name_at : names.index(0, name_at)].decode()
        if name and not home:
            if name not in imports and not hasattr(process, name):
                return None
            imported.add(len(places))
            places.append(len(image))
            image += _JUMP + bytes(ctypes.cast(imports.get(name) or process[name], ctypes.c_void_p))
        else:
            places.append(starts.get(home, 0) + value)
        if name == "entry":
            entry = places[-1]

    memory = mmap.mmap(-1, len(image), flags=mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for section, content in zip(sections, contents):
        if section[1] != _RELOCATIONS or section[7] not in starts:
            continue
        for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", content):
            at, target = starts[section[7]] + offset, places[symbol] + addend
            if kind in _RELATIVE:
                struct.pack_into("<i", image, at, target - at)
            elif kind in _THROUGH_TABLE and symbol in imported:
                struct.pack_into("<i", image, at, target + len(_JUMP) - at)
            elif kind in _ABSOLUTE:
                struct.pack_into("<Q", image, at, base + target)
            else:
                return None
    memory[:] = image
    executable = mmap.PROT_READ | mmap.PROT_EXEC
    if process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(image)), executable):
        return None
    return base + entry, memory
