"""The one thing that setup.cfg cannot say: the top-level workflows/ folder is installed inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["qlib_ext*"]), "qlib_ext.workflows"],
    package_dir={"qlib_ext.workflows": "workflows"},
)
