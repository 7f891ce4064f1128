"""New copies of the programs and compiled libraries that the sides run.

All processes share a file's pages in the kernel's cache, so they share the luck of where those lie. Identical
copies of one extension have differed by 5% in every process. Only pairs with new copies show that as spread.
"""

import contextlib
import os
import random
import shutil
from collections.abc import Iterable
from pathlib import Path

from truecycles.gate.sides.binaries import is_machine_code
from truecycles.workers.scratch import Scratch


def own_libraries(files: Iterable[str], scratch: Scratch) -> list[Path]:
    """Select the machine code in `scratch`. A file outside it is the user's, and is left alone."""
    own = {Path(file).resolve() for file in files if not file.endswith(".py")}
    return [file for file in own if file.is_relative_to(scratch.folder) and is_machine_code(file)]


def renew_libraries(files: Iterable[str], scratch: Scratch) -> None:
    """Replace each with a new copy. No worker may be running."""
    libraries = own_libraries(files, scratch)
    random.Random().shuffle(libraries)  # a copy may get the pages that the one before it gave up
    for library in libraries:
        with contextlib.suppress(OSError):  # a benchmark may have made it, and removed it since
            os.replace(shutil.copy2(library, scratch.folder / "library"), library)
