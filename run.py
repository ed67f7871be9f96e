"""Set up `.venv` if need be, then run the tests or any ownrange command.

python3 run.py demo     any ownrange command, with its arguments
python3 run.py test     the tests; further arguments go to pytest
python3 run.py lint     ruff, mypy and the import contract
python3 run.py docs     build the manual as a site, in site/
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def install(extra: str) -> None:
    """Install the project, unless that was done for these same requirements."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = BIN.parent / f"installed-{extra}"
    enough = (stamp, BIN.parent / "installed-dev")  # dev holds all that any command needs
    if any(done.exists() and done.read_text() == wanted for done in enough):
        return
    print("Installing into .venv ...", file=sys.stderr)
    if not BIN.exists():
        venv.create(BIN.parent, with_pip=True)
    target = f"{ROOT}[{extra}]" if extra else str(ROOT)
    pip = [BIN / "python", "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-q", "-e", target], check=True, stdout=sys.stderr)
    stamp.write_text(wanted)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["test"]:
        install("test")
        subprocess.run(
            [BIN / "pytest", "-n", "2", "--dist", "worksteal", *arguments[1:]], check=True, cwd=ROOT
        )
    elif arguments[:1] == ["lint"]:
        install("dev")
        for tool, *options in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
            subprocess.run([BIN / tool, *options], check=True, cwd=ROOT)
        subprocess.run([BIN / "lint-imports"], check=True, cwd=ROOT)
    elif arguments[:1] == ["docs"]:
        install("dev")
        subprocess.run([BIN / "mkdocs", "build"], check=True, cwd=ROOT)
    else:
        install("")
        subprocess.run([BIN / "ownrange", *arguments], check=True)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ownrange needs Python 3.11 or newer")
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
