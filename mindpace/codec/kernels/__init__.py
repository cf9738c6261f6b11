"""The operations of a decode step: in PyTorch (`reference`), and as Triton kernels of the same names (`fused`)."""
