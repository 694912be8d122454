"""Puts the package's operators first on CANN's search path, and checks them before anything can run one."""

import os

import pinguard

HERE = os.path.dirname(__file__)
VENDOR = os.path.join(HERE, "vendors", "custom")
os.environ["ASCEND_CUSTOM_OPP_PATH"] = f"{VENDOR}:{os.environ.get('ASCEND_CUSTOM_OPP_PATH', '')}"

# A wheel has the exported pins. In a checkout this takes the project's own, which know the sources too.
pinguard.Guard.of_package(__name__, soc=os.environ.get("SOC_VERSION")).require_vendor(VENDOR)
