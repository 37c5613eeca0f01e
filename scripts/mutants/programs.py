"""Builds test programs from a changed copy of the tree."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .mutant import Files, Mutant, plant

ROOT = Path(__file__).resolve().parent.parent.parent
WORK = ROOT / "target" / "mutate"

# Each test program's path, by the name of its target.
Programs = dict[str, str]


@dataclass(frozen=True)
class Built:
    programs: Programs
    # Each error's text, and the files and lines that it is about.
    errors: list[tuple[str, list[tuple[str, int]]]]


@dataclass(frozen=True)
class Build:
    """A way to build tests. Each has its own copy of the tree, so that cargo can reuse its last build."""

    name: str
    arguments: tuple[str, ...]
    rustflags: str = ""

    def of(self, files: Files) -> Built:
        tree = WORK / self.name
        write_tree(tree, files)
        # cargo would take a copy's program for the real one, if they shared a folder.
        environment = dict(os.environ, CARGO_TARGET_DIR=str(WORK / "build"), RUSTFLAGS=self.rustflags)
        command = [os.environ.get("CARGO", "cargo"), "test", *self.arguments, "--no-run", "--message-format=json"]
        ran = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True, check=False)
        messages = [json.loads(line) for line in ran.stdout.splitlines()]
        reports = [each["message"] for each in messages if each["reason"] == "compiler-message"]
        errors = [(each["rendered"], list(places_of(each))) for each in reports if each["level"] == "error"]
        if ran.returncode != 0 and not errors:
            sys.exit(ran.stderr[-2000:])
        programs = {each["target"]["name"]: each["executable"] for each in messages if each.get("executable")}
        return Built(programs, errors)

    def with_all(self, files: Files, mutants: dict[int, Mutant]) -> tuple[Programs, dict[int, Mutant]]:
        """Plants the numbered mutants together. Gives the programs, and the mutants that compile."""
        while True:
            planted, numbers = plant(files, mutants)
            built = self.of(planted)
            if not built.errors:
                return built.programs, mutants
            blamed = {numbers[place] for _, places in built.errors for place in places if place in numbers}
            if not blamed:
                sys.exit("".join(text for text, _ in built.errors))
            mutants = {number: mutant for number, mutant in mutants.items() if number not in blamed}


def places_of(report: dict[str, Any]) -> Iterator[tuple[str, int]]:
    for span in report["spans"]:
        if span["is_primary"]:
            while span["expansion"]:
                span = span["expansion"]["span"]
            yield os.path.normpath(span["file_name"]), span["line_start"]


def read_tree() -> Files:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return {name: (ROOT / name).read_bytes() for name in sorted(names) if (ROOT / name).is_file()}


def write_tree(tree: Path, files: Files) -> None:
    """Leaves the files that have not changed, so that cargo need not build them again."""
    for path in [path for path in tree.rglob("*") if path.is_file()]:
        if files.get(path.relative_to(tree).as_posix()) != path.read_bytes():
            path.unlink()
    for name, content in files.items():
        if not (tree / name).exists():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content)
