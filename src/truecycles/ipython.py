"""`%load_ext truecycles`: the `%cycles` and `%%cycles` magics, with the options of `truecycles bench`."""

import argparse
import io
import re
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand

from truecycles.cli import bench, shared
from truecycles.errors import InputError
from truecycles.report.terminal import record_text
from truecycles.results.records import Record
from truecycles.results.storage import encode
from truecycles.targets.tracebacks import user_traceback
from truecycles.text import printable

_OPTION = re.compile(r"--[a-z]|-[a-z](?=\s|$)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)+)"' r"|'((?:[^'\\]|\\.)+)'")
_ONLY_QUOTED = re.compile(rf"(?:(?:{_QUOTED.pattern})(?:\s+|$))+")
_VERSUS = re.compile(r"^#[ \t]*vs\.?[ \t\r]*$", re.IGNORECASE | re.MULTILINE)


@magics_class
class CyclesMagics(Magics):
    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def cycles(
        self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None
    ) -> Record | None:
        """Measure code in CPU cycles. It sees the notebook's variables, and may await.

            %cycles [OPTIONS] STATEMENT
            %cycles [OPTIONS] "BASELINE" "CANDIDATE" ...

            %%cycles [OPTIONS] [SETUP]
            BASELINE
            # vs
            CANDIDATE

        The options are those of `truecycles bench`, and `%cycles --help` lists them.
        `-o` returns the record, and `-v NAME` keeps it in a variable.
        """
        assert self.shell
        parser = _make_parser()
        options, code = _split_line(line, parser)
        if {"-h", "--help"} & set(options):
            parser.print_help()
            return None
        arguments = _parse(parser, options, code, cell)
        # In a copy, the setup and the statements rebind none of the notebook's variables.
        record = _measure(arguments, self.shell.user_global_ns | (local_ns or {}))
        if arguments.variable:
            self.shell.user_ns[arguments.variable] = record
        if arguments.json:
            print(encode(record).decode(), end="")
        else:
            self.shell.display_pub.publish(
                {"text/plain": record_text(record), "text/html": record._repr_html_()}
            )
        if arguments.save:
            record.save(arguments.save)
        return record if arguments.output else None


class _MagicParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{printable(message)}; see %cycles --help")


def _make_parser() -> _MagicParser:
    parser = _MagicParser(prog="%cycles", allow_abbrev=False)
    bench.configure(parser)
    parser.add_argument("-o", "--output", action="store_true", help="return the record")
    parser.add_argument("-v", "--variable", metavar="NAME", help="keep the record in this variable")
    return parser


def _split_line(line: str, parser: _MagicParser) -> tuple[list[str], str]:
    """The leading options, which are quoted as in a shell, and the code after them as it was typed."""
    options, rest = [], line.strip()
    while _OPTION.match(rest):
        option, after = _first_word(rest)
        action = parser._option_string_actions.get(option.partition("=")[0])
        if action is None and not option.startswith("--") and not after[:1].isdigit():
            break  # code such as `-x * 2`, unlike %timeit's `-n 10`
        if action is None:
            parser.error(f"there is no option {option}")
        if action.nargs != 0 and "=" not in option:
            if not after:
                parser.error(f"{option} needs a value")
            value, after = _first_word(after)
            option = f"{action.option_strings[-1]}={value}"
        options.append(option)
        rest = after
    return options, rest.removeprefix("-- ")


def _first_word(text: str) -> tuple[str, str]:
    stream = io.StringIO(text)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return lexer.get_token() or "", stream.read().lstrip()
    except ValueError:
        raise UsageError("an option's value has no closing quotation mark") from None


def _parse(parser: _MagicParser, options: list[str], code: str, cell: str | None) -> argparse.Namespace:
    if cell is not None:
        statements = _VERSUS.split(cell)
        options = [*options, f"--setup={code}"] if code else options
    elif _ONLY_QUOTED.fullmatch(code):  # a string constant alone isn't worth measuring
        statements = [_unquote(match[0]) for match in _QUOTED.finditer(code)]
    else:
        statements = [code]
    if not all(map(str.strip, statements)):
        parser.error("there is no statement to measure" + (" beside a `# vs`" if len(statements) > 1 else ""))
    arguments = parser.parse_args([*options, "--", *statements])
    if arguments.variable is not None and not arguments.variable.isidentifier():
        parser.error(f"{arguments.variable!r} is not a variable's name")
    return arguments


def _unquote(text: str) -> str:
    """Only an escaped quotation mark changes: other backslashes belong to the statement."""
    return text[1:-1].replace("\\" + text[0], text[0])


def _measure(arguments: argparse.Namespace, namespace: dict[str, Any]) -> Record:
    try:
        shared.check_destination(arguments.save)
        return bench.measure(arguments, namespace if arguments.processes == 1 else None)
    except Exception as error:
        if report := user_traceback(error):
            # IPython shows these lines in place of a traceback through the sampler.
            vars(error)["_render_traceback_"] = printable(report, keep="\n\t").splitlines
            if isinstance(error, SyntaxError):  # for which IPython ignores them
                raise error.with_traceback(None) from None
        elif isinstance(error, InputError):
            raise UsageError(printable(str(error), keep="\n")) from None
        raise
