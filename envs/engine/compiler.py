"""How numba compiles rules and kernels: with a sign of life, and by a shorter way for those that every match needs.

numba optimises every function and makes machine code of it, and does so again in each caller. In the `_LEAN` modules,
a rule is only tidied, and a kernel is optimised once, with all its rules inlined. numba has no public switch for that.
Their functions also go without reference counts and the passes in `_UNUSED`, so they cannot allocate, or use closures,
comprehensions or `isinstance`. Any other function gets the whole of numba.
"""

import functools
import gc
import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary

from envs.support.progress import sign_of_life

_LEAN = re.compile(r"envs\.((engine|batch)\.\w+|\w+\.(rules|observation|yardsticks))|agents\.networks\.quantised")
_KNOWN_NUMBA = "0.68."  # The shorter way uses numba's private methods, so any other version takes the usual one.
_UNUSED = {
    "LiteralPropagation",
    "dead_branch_prune",
    "find_literally",
    "inline_closure_likes",
    "inline_inlinables",
    "inline_overloads",
    "literal_unroll",
    "make_function_op_code_to_jit_function",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}


def options(function: Callable[..., Any], inlined: bool) -> dict[str, Any]:
    """Return numba's options for `function` as a rule that is `inlined`, or for the kernel that calls it."""
    lean = numba.__version__.startswith(_KNOWN_NUMBA) and _LEAN.fullmatch(function.__module__ or "")
    kind = (_RuleCompiler if inlined else _KernelCompiler) if lean else _Compiler
    return {"pipeline_class": kind, "_nrt": not lean, "no_cfunc_wrapper": True, "error_model": "numpy"}


@functools.cache
def _say_compiling() -> None:
    sign_of_life("compiling; numba caches the result for later runs", always=True)


class _Compiler(compiler.Compiler):
    """Tells the user that it is at work, and holds the garbage collector back until the end."""

    def __init__(self, *arguments: Any) -> None:
        _say_compiling()
        sign_of_life("compiling ...")
        super().__init__(*arguments)

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        collecting = gc.isenabled()
        try:
            gc.disable()
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Move variables to registers, so that callers inline little code."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """Inline first, so that LLVM optimises one function and not each rule on the way up."""
        inlining = llvm.create_new_module_pass_manager()
        inlining.add_always_inliner_pass()
        inlining.run(self._final_module, self._codegen._pass_builder())
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _RuleLibrary(_KernelLibrary):
    """Holds a rule's LLVM code for the kernels that inline it. It never becomes machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        # numba goes on to store the function's environment in a global, which must exist in the running process.
        names = (each.name for each in self._final_module.global_variables if "NumbaEnv" in each.name)
        stub = [
            str(self._codegen._create_empty_module(self.name)),
            *(f'@"{n}" = common global ptr null' for n in names),
        ]
        self._codegen._add_module(llvm.parse_assembly("\n".join(stub)))


class _KernelCompiler(_Compiler):
    _library: type[_KernelLibrary] = _KernelLibrary

    def define_pipelines(self) -> Any:
        self.state.library = self._library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, text) for step, text in pipeline.passes if step.name() not in _UNUSED]
        return [pipeline]


class _RuleCompiler(_KernelCompiler):
    _library = _RuleLibrary
