"""Of MXNet's linear algebra, the general matrix product."""

from capsnet.nd._products import gemm2

__all__ = ["gemm2"]
