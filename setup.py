"""What setup.cfg cannot say: the package list and the optional C++ extensions."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["capsnet*"]), "capsnet.kernels.sources"],
    package_dir={"capsnet.kernels.sources": "kernels"},
)
