"""Builds a file of TC_BENCH blocks into shared libraries, one for each layout of its code."""

import os
import random
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truecycles import _core, get_include
from truecycles.errors import InputError
from truecycles.text import printable

DEFAULT_COMPILER = "cc -O2"
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
SUFFIXES = (".c", *CXX_SUFFIXES)
LINE_BYTES, FUNCTION_BYTES = 64, 16
"""Processors fetch code by the line, and compilers start a function at a multiple of the second."""

_SOURCES = (*SUFFIXES, ".s", ".S")
_BINARY = re.compile(r"[^-].*\.(o|a|so[.\d]*)", re.DOTALL)
_WITH_VALUE = ("-l", "-L", "-Xlinker", "-I", "-D", "-include", "-isystem")
_AS_IN_A_PROGRAM = ["-fPIC", "-fvisibility=hidden", "-fno-semantic-interposition"]
"""In a shared library, a compiler would otherwise inline no function that is not static."""
_PAD = '.text\n.balign 4096\n.skip {}\n.section .note.GNU-stack, "", %progbits\n'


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
        if not hasattr(_core, "start_loop"):
            raise InputError("TC_BENCH files need Linux with glibc; elsewhere, use native() on a library")
        words = split_command(compiler)
        self.compiler, self.file = shlex.join(words), files[0]
        self.folder, self._cwd = folder, os.getcwd()
        for file in files:
            if not os.path.isfile(file):
                raise InputError(f"there is no file {file}")
        if not self.file.endswith(SUFFIXES):
            raise InputError(f"{self.file} is not C or C++: its name must end in {', '.join(SUFFIXES)}")
        # A compiler reads a leading - as an option, and a leading @ as a file of options.
        files = [f"./{file}" if file.startswith(("-", "@")) else file for file in files]
        self._command, sources, self._libraries = _sorted_out(words[0], [*files, *words[1:], *flags])
        if any(source.endswith(CXX_SUFFIXES) for source in sources) and "++" not in " ".join(words[:2]):
            self._libraries.append("-lstdc++")
        self._objects = [str(folder / f"{number}.o") for number in range(len(sources))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self._compile, sources, self._objects))
        found = re.findall(rb"\x01TC_BENCH (\d+) ([^\0]+)", Path(self.library(0)).read_bytes())
        self.names = list(dict.fromkeys(name.decode() for _, name in sorted(found, key=lambda f: int(f[0]))))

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

    def library(self, layout: int) -> str:
        """Any four layouts in a row start each object at every place in a line that a function can have.

        A layout is the same in every build, so that equal code meets equal luck.
        """
        path = self.folder / f"layout{layout:04}.so"
        if not path.exists():
            shuffler, inputs = random.Random(layout), []
            for number, objects in enumerate([*([each] for each in self._objects), self._libraries]):
                quarter = (layout + number * (layout // 4)) % (LINE_BYTES // FUNCTION_BYTES)
                # The linker rounds this up to the alignment that the code asks for.
                skip = LINE_BYTES * shuffler.randrange(1, 64) + FUNCTION_BYTES * quarter
                skip -= shuffler.randrange(FUNCTION_BYTES) if layout else 0
                (pad := self.folder / f"pad{number}.s").write_text(_PAD.format(skip))
                inputs += [str(pad), *objects]
            linker = ["-Bsymbolic", "--no-undefined", "--disable-new-dtags"]
            linker += [f"-rpath={folder}" for folder in self.library_folders]
            options = ["-w", "-fPIC", "-shared", *(word for each in linker for word in ("-Xlinker", each))]
            self._run([*options, "-o", f"{path}.new", "-x", "none", *inputs, "-lm"])
            os.replace(f"{path}.new", path)
        return str(path)

    def _compile(self, source: str, output: str) -> None:
        listing = ["-MMD", "-MF", f"{output}.d", "-MT", "object"] * (not source.endswith(".s"))
        if said := self._run([*_AS_IN_A_PROGRAM, "-I", get_include(), *listing, "-c", source, "-o", output]):
            print(printable(said, keep="\n\t"), file=sys.stderr)

    def _run(self, arguments: list[str]) -> str:
        try:
            done = subprocess.run(
                [*self._command, *arguments],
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
