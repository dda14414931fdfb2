"""Two-dimensional textures of four float32 channels, read through the texture units."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from study.gpu.arrays import xp
from study.gpu.jit import SIMULATED
from study.gpu.lowering import compiled_as


class Texture:
    """Texels of shape (height, width, 4), with a point filter and clamped edges.

    Pass ``handle`` to kernels, and keep this object alive while they run.
    """

    def __init__(self, texels: np.ndarray):
        texels = np.ascontiguousarray(texels, np.float32)
        self.handle: Any = texels
        if SIMULATED:
            return
        (height, width, _), api, runtime = texels.shape, xp().cuda.texture, xp().cuda.runtime
        channels = api.ChannelFormatDescriptor(32, 32, 32, 32, runtime.cudaChannelFormatKindFloat)
        array = api.CUDAarray(channels, width, height)
        array.copy_from(texels.reshape(height, 4 * width))
        self._object = api.TextureObject(
            api.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array),
            api.TextureDescriptor(
                (runtime.cudaAddressModeClamp, runtime.cudaAddressModeClamp),
                runtime.cudaFilterModePoint,
                runtime.cudaReadModeElementType,
            ),
        )
        self.handle = np.uint64(self._object.ptr)


def _emit_fetch(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    wanted = (types.uint64, types.float32, types.float32)
    operands = [context.cast(builder, *each) for each in zip(values, kinds, wanted, strict=True)]
    texel = ir.LiteralStructType([ir.FloatType()] * 4)
    prototype = ir.FunctionType(texel, [operand.type for operand in operands])
    template = "tex.2d.v4.f32.f32 {$0, $1, $2, $3}, [$4, {$5, $6}];"
    fetched = builder.asm(prototype, template, "=f,=f,=f,=f,l,f,f", operands, False)
    return cgutils.pack_array(builder, [builder.extract_value(fetched, k) for k in range(4)])


@compiled_as(lambda handle, x, y: types.UniTuple(types.float32, 4), _emit_fetch)
def fetch(handle: Any, x: Any, y: Any) -> Any:
    """The four channels of the texel in column x and row y. Unused channels are not fetched."""
    height, width, _ = handle.shape
    return tuple(handle[min(max(int(y), 0), height - 1), min(max(int(x), 0), width - 1)])
