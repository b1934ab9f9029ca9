"""Numba's compiler, less the work that gains nothing in a plain loop over given arrays.

The first prediction after an install waits for it. Each class here shortens that wait, and only one changes what a
kernel means: a negative index does not count from the end.
"""

import gc
from functools import cache
from typing import Any

from llvmlite.binding import Linkage
from numba.core import cgutils, codegen, compiler, lowering, types
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering
from numba.np.arrayobj import load_item, store_item


class LeanCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        kind = _StepLibrary if self.state.flags.forceinline else _KernelLibrary
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        self.state.typingctx = _RememberingTyping(self.state.typingctx)
        collecting = gc.isenabled()
        gc.disable()  # the compiler makes many objects and keeps most, so collections would only scan them again
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(_LeanLowering if kind is NativeLowering else kind, name) for kind, name in pipeline.passes]
        return [pipeline]


class _RememberingTyping:
    """Numba's typing context, which tries dozens of rules for each `+` in each round, with its answers remembered."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return _signature(self._context, function, *arguments, **dict(keywords))


@cache
def _signature(context: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return context.resolve_function_type(function, arguments, keywords)


class _DirectLower(lowering.Lower):
    """Writes less code for LLVM to read. Numba spends thirty instructions on reaching one element."""

    def lower_getitem(self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not _takes_one_element(signature.args):
            return super().lower_getitem(result_type, expression, array, index, signature)
        element = load_item(self.context, self.builder, signature.args[0], self._address(array, index))
        return self.context.cast(self.builder, element, signature.return_type, result_type)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if not _takes_one_element(signature.args):
            return super().lower_setitem(array, index, value, signature)
        element = self._loaded_as(value, signature.args[0].dtype)
        return store_item(self.context, self.builder, signature.args[0], element, self._address(array, index))

    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        typing, signature = self.context.typing_context, self.fndesc.calltypes[expression]
        function = typing.resolve_value_type(operator)
        apply = self.context.get_function(function, _signature(typing, function, *signature.args))
        operands = tuple(map(self._loaded_as, (expression.lhs, expression.rhs), signature.args))
        return self.context.cast(self.builder, apply(self.builder, operands), signature.return_type, result_type)

    def delvar(self, name: str) -> None:
        """No references are counted, so there is nothing to release."""

    def _address(self, array: Any, index: Any) -> Any:
        kind, builder = self.typeof(array.name), self.builder
        model, fields = self.context.data_model_manager[kind], self.loadvar(array.name)
        data, shape, strides = (model.get(builder, fields, name) for name in ("data", "shape", "strides"))
        if kind.ndim == 1:
            places = [self._loaded_as(index, types.intp)]
        else:
            places = cgutils.unpack_tuple(builder, self._loaded_as(index, types.UniTuple(types.intp, kind.ndim)))
        sizes = cgutils.unpack_tuple(builder, shape), cgutils.unpack_tuple(builder, strides)
        checked = self.context.enable_boundscheck
        return cgutils.get_item_pointer2(self.context, builder, data, *sizes, kind.layout, places, boundscheck=checked)

    def _loaded_as(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)


def _takes_one_element(arguments: tuple[Any, ...]) -> bool:
    array, index = arguments[:2]
    places = getattr(index, "types", [index])  # a tuple has several
    whole_numbers = all(isinstance(place, types.Integer) for place in places)
    return isinstance(array, types.Array) and whole_numbers and len(places) == array.ndim


@register_pass(mutates_CFG=True, analysis_only=False)
class _LeanLowering(NativeLowering):
    _name = "dpcnn_lean_lowering"
    lowering_class = _DirectLower


class _KernelLibrary(codegen.JITCodeLibrary):
    """The wrapper that unpacks Python's arguments is often longer than the kernel, and not worth optimising."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if module.name == "wrapper" and not function.is_declaration:
                function.attributes.update(["optnone", "noinline"])  # LLVM allows the first only with the second
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        if module.name != "wrapper":
            super()._optimize_functions(module)


class _StepLibrary(codegen.JITCodeLibrary):
    """A step is optimised, and becomes machine code, only as a part of the kernels that inline it."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.available_externally
