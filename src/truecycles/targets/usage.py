"""What bytecode does with the names of its variables and attributes."""

import dis
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

_RESETS = {"clear", "execute", "executemany", "fill", "reset", "rewind", "seed", "seek", "truncate"}
_IMPORTERS = {"__import__", "import_module"}
_SIZES = {"dtype", "ndim", "shape", "size"}
_VARIABLE = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_REBINDS = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_OPERANDS_ABOVE = {"STORE_SUBSCR": 1, "STORE_SLICE": 2}
_LONGEST_EXPRESSION = 40


class _Step(NamedTuple):
    operation: str
    argument: Any
    depth: int
    """Of the stack, after the step."""


@dataclass
class Usage:
    """Names are pooled over functions, so a variable and a parameter that share one count as one."""

    overwritten: set[str] = field(default_factory=set)
    """Set afresh before anything reads them: `out[:] = `, `out=out`, `self.out = `, `file.seek(0)`."""
    passed: set[str] = field(default_factory=set)
    """First used as one of several arguments, which the callee may fill."""
    fills_parameter: bool = False
    imports: bool = False

    def learn(self, code: CodeType) -> set[str]:
        """Add one code object's habits. Returns the globals that it loads."""
        steps = list(_steps(code))
        reads: dict[str, int] = {}
        writes: dict[str, int] = {}
        written = dict(_written_operands(steps))
        keys = Counter(step.argument for step in steps if type(step.argument) is str)
        for index, (operation, name, _) in enumerate(steps[:-1]):
            after = steps[index + 1]
            if operation in _REBINDS:
                writes.setdefault(name, index)
            elif not operation.startswith(_VARIABLE + _ATTRIBUTE):
                continue
            elif index in written:
                # Under a key that it never reads, as in `frame["c"] = frame["a"] + 1`.
                unread = after.operation == "LOAD_CONST" and type(after.argument) is str
                writes.setdefault(name, -1 if unread and keys[after.argument] == 1 else written[index])
            elif (after.operation in _ATTRIBUTE and after.argument in _RESETS) or _follows(
                steps, index, "copyto"
            ):
                writes.setdefault(name, index)
            elif not _only_measured(steps, index):
                reads.setdefault(name, index)
        own = {step.argument for step in steps if step.operation == "STORE_FAST"}
        overwritten = {name for name, at in writes.items() if at < reads.get(name, len(steps))} - own
        self.overwritten |= overwritten
        self.passed |= {name for name, at in reads.items() if name not in writes and _is_passed(steps, at)}
        self.fills_parameter |= not overwritten.isdisjoint(code.co_varnames)
        self.imports |= any(step.operation == "IMPORT_NAME" for step in steps) or bool(
            _IMPORTERS & keys.keys()
        )
        return {step.argument for step in steps if step.operation in ("LOAD_GLOBAL", "LOAD_NAME")}


def _steps(code: CodeType) -> Iterator[_Step]:
    """Depths ignore jumps, so they compare only within an expression."""
    depth = 0
    for each in dis.get_instructions(code):
        operation, argument = each.opname, each.argval
        depth += dis.stack_effect(each.opcode, each.arg, jump=False)
        if operation.count("_FAST") == 2:
            yield _Step(operation[: operation.index("_FAST") + 5], argument[0], depth - 1)
            yield _Step("LOAD_FAST" if "_LOAD_" in operation else "STORE_FAST", argument[1], depth)
        elif operation == "KW_NAMES":
            yield _Step(operation, code.co_consts[each.arg or 0], depth)
        elif operation != "EXTENDED_ARG":
            yield _Step(operation, argument, depth)


def _written_operands(steps: list[_Step]) -> Iterator[tuple[int, int]]:
    """The step that loads each object which is stored into or given as `out=`, and the step that does so."""
    for index, step in enumerate(steps[1:], 1):
        previous = steps[index - 1]
        keywords = (
            previous.argument if previous.operation == "KW_NAMES" or step.operation == "CALL_KW" else ()
        )
        if step.operation in _OPERANDS_ABOVE and previous.operation != "SWAP":  # or it is augmented
            slot = previous.depth - _OPERANDS_ABOVE[step.operation]
        elif type(keywords) is tuple and "out" in keywords:
            slot = steps[index - 2].depth - keywords[::-1].index("out")
        else:
            continue
        for start in range(index - 1, max(0, index - _LONGEST_EXPRESSION), -1):
            if steps[start - 1].depth < slot:
                while steps[start + 1].operation in _ATTRIBUTE:
                    start += 1
                yield start, index
                break


def _only_measured(steps: list[_Step], index: int) -> bool:
    after = steps[index + 1]
    return (after.operation in _ATTRIBUTE and after.argument in _SIZES) or (
        _follows(steps, index, "len") and "CALL" in after.operation
    )


def _follows(steps: list[_Step], index: int, function: str) -> bool:
    """Whether the step loads that function's first argument."""
    previous = steps[index - 1 - (steps[index - 1].operation == "PUSH_NULL")]
    return previous.operation.startswith(_VARIABLE + _ATTRIBUTE) and previous.argument == function


def _is_passed(steps: list[_Step], index: int) -> bool:
    if steps[index + 1].operation in _ATTRIBUTE:
        return False
    for step in steps[index + 1 : index + _LONGEST_EXPRESSION]:
        if step.depth < steps[index].depth:
            return step.operation in ("PRECALL", "CALL", "CALL_KW") and bool(step.argument > 1)
    return False
