"""Builds the operators for $PLATFORM, a2 or a3, into the package."""

import os
import shutil
import subprocess
import sys

from setuptools import setup
from setuptools.command.build_py import build_py

import pinguard
from pinguard import build

SOCS = {"a2": "ascend910b", "a3": "ascend910_93"}


class BuildWithOperators(build_py):
    def run(self) -> None:
        platform = os.environ.get("PLATFORM", "a2")
        build.wrap(
            pinguard.Guard("pins.toml", platform=platform),
            ["bash", "csrc/build.sh", SOCS[platform], "custom_ops"],
            output="custom_ops/vendors/custom",
            scratch="csrc/build",
            check=True,
        )
        super().run()
        # A copy over an earlier one would keep the kernels that are gone, so that one is removed first.
        package = os.path.join(self.build_lib, "custom_ops")
        shutil.rmtree(os.path.join(package, "vendors"), ignore_errors=True)
        shutil.copytree("custom_ops/vendors/custom", f"{package}/vendors/custom", copy_function=shutil.copy)
        for folder, _, _ in os.walk(package):
            os.chmod(folder, 0o755)
        with open(os.path.join(package, "pins.toml"), "w") as pins:
            subprocess.run([sys.executable, "-m", "pinguard", "export", "--format", "toml"], stdout=pins, check=True)


setup(name="custom-ops", version="1.0", packages=["custom_ops"], cmdclass={"build_py": BuildWithOperators})
