"""Builds the fused kernels, once per instruction set. The rest is in pyproject.toml."""

import platform

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PARTS = ("convolution", "product", "layers", "correlation", "softmax", "adam")
VARIANTS = {"baseline": []}  # SSE2 on x86-64, NEON on ARM64
if platform.machine() == "x86_64":
    VARIANTS["avx2"] = ["-mavx2", "-mfma"]
    VARIANTS["avx512"] = ["-mavx512f", "-mavx512dq", "-mfma", "-mprefer-vector-width=512"]


class BuildInTurn(build_ext):
    """The variants share their object files' names, so they can't be built in parallel."""

    def build_extensions(self) -> None:
        self.parallel = None
        super().build_extensions()


setup(
    cmdclass={"build_ext": BuildInTurn},
    ext_modules=[
        Extension(
            f"compolab.kernels._{name}",
            sources=[f"compolab/kernels/{part}.c" for part in PARTS],
            libraries=["m"],
            depends=["compolab/kernels/vectors.h", "compolab/kernels/product.h"],
            extra_compile_args=["-O2", "-g0", "-fwrapv", "-ffp-contract=fast", *flags],
            py_limited_api=True,
            optional=True,  # without a compiler, the games use torch
        )
        for name, flags in VARIANTS.items()
    ],
)
