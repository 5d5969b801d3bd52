"""LLVM itself: module text to object code, and object code to an address. Slow to import."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from fado.codegen import elf
from fado.codegen.host import processor

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_SHORT, _LONG, _BLOCK = 400, 25_000, 1500  # lengths, in instructions


def _machine(cpu: str, level: int) -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    if elf.SUPPORTED:
        return target.create_target_machine(cpu, opt=level, reloc="pic", codemodel="small")
    return target.create_target_machine(cpu, opt=level, jit=True)


_shared_machine = cache(_machine)


def _split_blocks(text: str) -> str:
    """Instruction selection and scheduling are quadratic in the length of a block.

    A plain branch would be merged away again, but not one out of (empty) inline assembly.
    """
    lines, length = text.split("\n"), 0
    for number, line in enumerate(lines):
        length = 0 if line.endswith(":") else length + 1
        if length > _BLOCK and (" fadd " in line or " fsub " in line):
            label, length = f"split{number}", 0
            lines[number] += f'\ncallbr void asm "", ""() to label %{label} []\n{label}:'
    return "\n".join(lines)


def compile_module(text: str, optimise: int | None) -> bytes:
    """Object code for this processor.

    Levels 0 and 1 only turn variables into registers, and differ in the effort of the back end.
    Levels 2 and 3 run LLVM's whole pipeline, which unrolls and vectorises loops.
    """
    if optimise is None:
        length = text.count("\n")
        optimise = 2 if length < _SHORT else 1 if length < _LONG else 0
    if optimise:
        text = _split_blocks(text)
    machine = _shared_machine(processor(), optimise)
    attributes = f'\nattributes #0 = {{ nounwind "tune-cpu"="{llvm.get_host_cpu_name()}" }}'
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(text + attributes, context) as module,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(optimise))
        if optimise >= 2:
            passes = builder.getModulePassManager()
        else:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
        passes.run(module, builder)
        passes.close()
        builder.close()
        return machine.emit_object(module)


def load(code: bytes, imports: dict[str, int]) -> tuple[int, object]:
    """The address of ``entry``, and the object that keeps it valid."""
    for symbol, address in imports.items():
        llvm.add_symbol(symbol, address)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(processor(), 0))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address("entry"), engine
