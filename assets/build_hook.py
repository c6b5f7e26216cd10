"""Puts third-party files into the packages, at the versions in package-lock.json and engine/source.txt."""

import platform
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).parent
OLDEST_MACOS = 13


class AssetsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        npm = find_npm()
        with ThreadPoolExecutor() as pool:
            engine = pool.submit(build_engine)
            add_npm_files(npm)
            engine.result()
        # The compiler is a native program, but nothing here depends on Python's ABI.
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag()}"


def platform_tag() -> str:
    if sys.platform == "darwin":
        # Python's own tag tells how Python was built: for 15.3, say, which installers refuse, or for both processors.
        return f"macosx_{OLDEST_MACOS}_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


def build_engine() -> None:
    compiling = runpy.run_path(str(HERE.parent / "sandbox" / "engine" / "compiling.py"))
    runpy.run_path(str(HERE / "engine" / "build.py"))["build"](compiling["BUILT"])
    compiling["precompile"]()


def find_npm() -> str:
    npm = shutil.which("npm")
    if npm is None:
        raise SystemExit(
            "Building Codeweir needs npm, to fetch the TypeScript compiler and the libraries for scripts. "
            "Install Node.js and try again. Running Codeweir does not need it."
        )
    return npm


def add_npm_files(npm: str) -> None:
    def run(*arguments: str) -> None:
        subprocess.run([npm, *arguments, "--loglevel=error"], cwd=HERE, check=True)

    run("ci", "--ignore-scripts", "--no-audit", "--no-fund")
    copy_files()
    run("run", "polyfills")
    run("run", "console")


def copy_files() -> None:
    for destination, patterns in tomllib.loads((HERE / "copies.toml").read_text()).items():
        folder = HERE.parent / destination
        folder.mkdir(parents=True, exist_ok=True)
        for pattern in patterns:
            sources = list((HERE / "node_modules").glob(pattern))
            if not sources:
                raise SystemExit(f"npm installed nothing that matches {pattern}; this platform may be unsupported.")
            for source in sources:
                # Unlinked first, because a compiler that is running cannot be overwritten.
                (folder / source.name).unlink(missing_ok=True)
                shutil.copy(source, folder)
