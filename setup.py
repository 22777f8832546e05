"""Has make build the Python package, with the library and the command inside it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent
HELP = (
    "On Debian or Ubuntu, `./quickstart prepare` in a checkout installs what is needed."
)


def run(folder: Path, *command: str | Path) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is missing. {HELP}")
    if subprocess.run(command, cwd=folder, check=False).returncode:
        sys.exit(f"{command[0]} has failed. {HELP}")


class BuildWithMake(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        if self.inplace or self.editable_mode:
            sys.exit("To work on the package, use `make python` and PYTHONPATH.")
        build = Path(self.build_temp).resolve()
        package = Path(self.build_lib).resolve() / "optrace"
        build.mkdir(parents=True, exist_ok=True)
        package.parent.mkdir(parents=True, exist_ok=True)
        if not (SOURCE / "configure").exists():
            run(SOURCE, "autoreconf", "-fi")
        options = ["--quiet", "--disable-static", "--with-python", "--without-fortran"]
        options += [
            f"PYTHON={sys.executable}",
            f"CFLAGS={os.environ.get('CFLAGS', '-O2')}",
        ]
        options += shlex.split(os.environ.get("CONFIGURE_FLAGS", ""))
        run(build, SOURCE / "configure", *options)
        run(
            build,
            "make",
            "-s",
            f"-j{os.cpu_count()}",
            "python-package",
            f"folder={package}",
        )


setup(
    version=re.findall(
        r"AC_INIT\(.*\[([\d.]+)\]", (SOURCE / "configure.ac").read_text()
    )[0],
    # It marks the wheel as one for this platform and this Python.
    ext_modules=[Extension("optrace._core", [])],
    cmdclass={"build_ext": BuildWithMake},
)
