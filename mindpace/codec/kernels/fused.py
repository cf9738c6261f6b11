"""The Triton kernels as one set. They take contiguous tensors, whose shapes the decoder has already matched."""

from mindpace.codec.kernels import attention, embed, ending, products, upsample
from mindpace.codec.kernels.reference import Reference


class Fused(Reference):
    """`transposed_conv` is inherited: it is one launch of `conv`."""

    embed = staticmethod(embed.embed)
    upsample = staticmethod(upsample.upsample)
    conv = staticmethod(products.conv)
    linear = staticmethod(products.linear)
    timing = staticmethod(attention.timing)
    attend = staticmethod(attention.attend)
    keep = staticmethod(ending.keep)
    finish = staticmethod(ending.finish)
