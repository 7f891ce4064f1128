"""Builds a file of TC_BENCH blocks into programs, one for each layout of its code."""

import hashlib
import os
import random
import re
import shlex
import shutil
import string
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from truecycles import get_include
from truecycles.errors import InputError
from truecycles.results.storage import cache_folder, write_atomically
from truecycles.text import say

DEFAULT_COMPILER = "cc -O2"
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
SUFFIXES = (".c", *CXX_SUFFIXES)
LINE_BYTES, FUNCTION_BYTES = 64, 16
"""Processors fetch code by the line, and compilers start a function at a multiple of the second."""

_SOURCES = (*SUFFIXES, ".s", ".S")
_BINARY = re.compile(r"[^-].*\.(o|a|so[.\d]*)", re.DOTALL)
_WITH_VALUE = ("-l", "-L", "-Xlinker", "-I", "-D", "-include", "-isystem")
_NOT_FOR_MAIN = ("-std", "--std", "-W", "-D", "-include", "-x", "-flto", "-pedantic", "-ansi")
_WITH_SOURCE_VALUE = ("-D", "-include", "-x")
_PAD = (
    '.text\n.balign 4096\n.globl tc__pad{0}\ntc__pad{0}: .skip {1}\n.section .note.GNU-stack, "", %progbits\n'
)
WORKER = "--truecycles-worker-1"
"""As in truecycles_main.c."""


def is_program(file: str | Path) -> bool:
    """Whether it was linked with truecycles_main.c, of any version."""
    if not (os.path.isfile(file) and os.access(file, os.X_OK)):
        return False
    with open(file, "rb") as opened:
        return opened.read(4) == b"\x7fELF" and WORKER.rstrip(string.digits).encode() in opened.read()


class Prebuilt:
    """A program from the project's own build. It has one layout."""

    compiler = ""

    def __init__(self, file: str) -> None:
        self.file, self._path = file, os.path.abspath(file)
        self.names = _names_in(self._path)
        if f"{WORKER}\0".encode() not in Path(file).read_bytes():
            raise InputError(f"{file} was built with another version of truecycles_main.c: build it again")

    def inputs(self) -> set[str]:
        return {self._path}

    def program(self, layout: int) -> str:
        return self._path


def split_command(command: str | Sequence[str]) -> list[str]:
    """Quotes group words, as in a shell. Nothing is expanded."""
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(os.fspath, command))
    except ValueError as error:
        raise InputError(f"the compiler command {command!r} cannot be read: {error}") from None
    if not words:
        raise InputError(f"the compiler command is empty; give one such as {DEFAULT_COMPILER!r}")
    return words


class Build:
    """Compiles now, into an existing folder, and links each layout when it is first asked for."""

    def __init__(
        self, folder: Path, compiler: str | Sequence[str], files: Sequence[str], flags: Sequence[str] = ()
    ) -> None:
        """The first file holds the benchmarks. The others are sources, objects or libraries."""
        if sys.platform != "linux":
            raise InputError("TC_BENCH files need Linux; elsewhere, use native() on a library")
        words = split_command(compiler)
        self.compiler, self.file = shlex.join(words), files[0]
        self.folder, self._cwd = folder, os.getcwd()
        for file in files:
            if not os.path.isfile(file):
                raise InputError(f"there is no file {file}")
        if not self.file.endswith(SUFFIXES):
            raise InputError(
                f"{self.file} is not C or C++, whose names end in {', '.join(SUFFIXES)}, "
                "nor a program that was linked with truecycles_main.c"
            )
        # A compiler reads a leading - as an option, and a leading @ as a file of options.
        files = [f"./{file}" if file.startswith(("-", "@")) else file for file in files]
        self._command, sources, self._libraries = _sorted_out(words[0], [*files, *words[1:], *flags])
        drivers = [os.path.basename(word) for word in words[:2] if not word.startswith("-")]
        if any(source.endswith(CXX_SUFFIXES) for source in sources) and "++" not in "".join(drivers):
            self._libraries.append("-lstdc++")
        self._objects = [str(folder / f"{number}.o") for number in range(len(sources))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            main = pool.submit(self._compile_main)
            list(pool.map(self._compile, sources, self._objects))
            main.result()
        self.names = _names_in(self.program(0))

    @property
    def library_folders(self) -> list[str]:
        """Those in which the linker was told to find libraries."""
        folders = [word[2:] for word in self._libraries if word.startswith("-L")]
        folders += [os.path.dirname(word) for word in self._libraries if _BINARY.fullmatch(word)]
        return list(dict.fromkeys(os.path.normpath(os.path.join(self._cwd, each)) for each in folders))

    def inputs(self) -> set[str]:
        """Every source, header and library that went in, but for the system's."""
        paths = [word for word in self._libraries if _BINARY.fullmatch(word)]
        for name in (word[2:] for word in self._libraries if word.startswith("-l")):
            paths += [str(path) for each in self.library_folders for path in Path(each).glob(f"lib{name}.*")]
        for rule in self.folder.glob("*.d"):
            words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rule.read_bytes()).replace("\\\n", " "))
            paths += [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words[1:]]
        return {os.path.normpath(os.path.join(self._cwd, path)) for path in paths}

    def program(self, layout: int) -> str:
        """Any four layouts in a row start each object at every place in a line that a function can have.

        A layout is the same in every build, so that equal code meets equal luck.
        """
        path = self.folder / f"layout{layout:04}" / Path(self.file).stem
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            shuffler, inputs = random.Random(layout), [str(self.folder / "main.o")]
            # The sources may have a `main` of their own, and the linker may be told to drop what is unused.
            linker = ["--wrap=main", "--disable-new-dtags", *(f"-rpath={f}" for f in self.library_folders)]
            for number, objects in enumerate([*([each] for each in self._objects), self._libraries]):
                quarter = (layout + number * (layout // 4)) % (LINE_BYTES // FUNCTION_BYTES)
                # The linker rounds this up to the alignment that the code asks for.
                skip = LINE_BYTES * shuffler.randrange(1, 64) + FUNCTION_BYTES * quarter
                skip -= shuffler.randrange(FUNCTION_BYTES) if layout else 0
                (pad := self.folder / f"pad{number}.s").write_text(_PAD.format(number, skip))
                inputs += [str(pad), *objects]
                linker.append(f"--undefined=tc__pad{number}")
            options = ["-w", *(word for each in linker for word in ("-Xlinker", each))]
            self._run([*options, "-o", f"{path}.new", "-x", "none", *inputs, "-lm"])
            os.replace(f"{path}.new", path)
        return str(path)

    def _compile(self, source: str, output: str) -> None:
        listing = ["-MMD", "-MF", f"{output}.d", "-MT", "object"] * (not source.endswith(".s"))
        lines = ["-g1"] * (not any(word.startswith("-g") for word in self._command))  # for explanations
        if said := self._run([*lines, "-I", get_include(), *listing, "-c", source, "-o", output]):
            say(said)

    def _compile_main(self) -> None:
        """With the flags that choose the machine and the kind of program, but not those for the sources.

        It takes longer than most benchmark files do, so it is kept.
        """
        pairs = zip(["", *self._command], self._command, strict=False)
        command = [
            w for before, w in pairs if not (w.startswith(_NOT_FOR_MAIN) or before in _WITH_SOURCE_VALUE)
        ]
        flags = ["-w", "-O2", "-DTC_MAIN=__wrap_main", "-xc", "-std=gnu11"]
        source = os.path.join(get_include(), "truecycles_main.c")
        output, kept = self.folder / "main.o", _kept_main([*command, *flags])
        with suppress(OSError):
            if kept:
                shutil.copyfile(kept, output)
                return
        self._run([*flags, "-c", source, "-o", str(output)], command)
        with suppress(OSError):
            if kept:
                kept.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(kept, output.read_bytes())

    def _run(self, arguments: list[str], command: Sequence[str] = ()) -> str:
        try:
            done = subprocess.run(
                [*(command or self._command), *arguments],
                cwd=self._cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )
        except OSError as error:
            raise InputError(f"the compiler {self._command[0]} cannot be run: {error.strerror}") from None
        said = done.stdout.decode(errors="replace").rstrip()
        if done.returncode:
            raise InputError(f"{self.compiler} could not build {self.file}:\n{said}")
        if not os.path.exists(arguments[arguments.index("-o") + 1]):
            raise InputError(
                f"{self.compiler} made nothing of {self.file}; is it a compiler?\n{said}".strip()
            )
        return said


def _kept_main(command: Sequence[str]) -> Path | None:
    """None where the object may depend on more than these facts: on the processor, or on a second program."""
    compiler = shutil.which(command[0])
    if not compiler or any("native" in word or not word.startswith("-") for word in command[1:]):
        return None
    sources = [file.read_bytes() for file in sorted(Path(get_include()).glob("*.[ch]"))]
    facts = ascii([command, os.path.realpath(compiler), os.stat(compiler).st_mtime, sources])
    return cache_folder() / "main" / f"{hashlib.sha256(facts.encode()).hexdigest()[:32]}.o"


def _names_in(program: str) -> list[str]:
    found = re.findall(rb"\x01TC_BENCH (\d+) ([^\0]+)", Path(program).read_bytes())
    ordered = sorted(found, key=lambda each: int(each[0]))
    return list(dict.fromkeys(name.decode(errors="replace") for _, name in ordered))


def _sorted_out(program: str, words: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The command with its options, the sources, and what only the linker takes, after the objects."""
    command, sources, libraries, rest = [program], [], [], iter(words)
    for word in rest:
        group = [word, next(rest, "")] if word in _WITH_VALUE else [word]
        if word.startswith(("-l", "-L")):
            libraries.append("".join(group))
        elif word.startswith(("-Wl,", "-Xlinker", "-fuse-ld")) or _BINARY.fullmatch(word):
            libraries += group
        elif word.endswith(_SOURCES) and not word.startswith("-"):
            sources.append(word)
        else:
            command += group
    return command, list({os.path.realpath(source): source for source in sources}.values()), libraries
