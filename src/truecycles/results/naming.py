"""The name under which a benchmark is known from one run to the next."""

from collections import Counter

from truecycles.results.records import Record, Result, results_of


def full_name(result: Result) -> str:
    """The name, with its test's file where pytest gave one, since two files may hold the same name."""
    test = result.test and result.test.fullname
    if not test:
        return result.name
    return test if test.endswith(result.name) else f"{test}: {result.name}"


def distinct(names: list[str]) -> list[str]:
    """The second and later uses of a name get a number."""
    taken, uses = set(names), Counter[str]()
    labels = []
    for name in names:
        uses[name] += 1
        label = name
        while uses[name] > 1 and (label := f"{name} #{uses[name]}") in taken:
            uses[name] += 1
        taken.add(label)
        labels.append(label)
    return labels


def by_name(record: Record) -> dict[str, Result]:
    """Every result, in order, each under a full name of its own."""
    results = results_of(record)
    return dict(zip(distinct([full_name(result) for result in results]), results, strict=True))
