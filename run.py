"""Set up a private environment in .venv, once, and run something in it.

python run.py examples/bracket.py    runs a script
python run.py test [pytest options]  runs the tests
python run.py check                  runs ruff, mypy and import-linter
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
TOOLS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = TOOLS / "python"


def install(extra: str) -> None:
    """Install the project with an extra, unless that was done for this pyproject.toml."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT} ...", file=sys.stderr)
    if not any(ENVIRONMENT.glob("installed-*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-e", f".[{extra}]" if extra else "."], cwd=ROOT, check=True)
    stamp.write_text(wanted)


def main(command: str, *arguments: str) -> None:
    if command == "test":
        install("test")
        subprocess.run([PYTHON, "-m", "pytest", "-n", "auto", *arguments], cwd=ROOT, check=True)
    elif command == "check":
        install("dev")
        for tool, *options in (
            ["ruff", "check"],
            ["ruff", "format", "--check"],
            ["mypy"],
            ["lint-imports"],
        ):
            subprocess.run([TOOLS / tool, *options], cwd=ROOT, check=True)
    else:
        install("")
        subprocess.run([PYTHON, command, *arguments], check=True)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("fado-fem needs Python 3.11 or later")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
