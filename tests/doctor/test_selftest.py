from truecycles import _core
from truecycles.doctor import selftest


def test_the_self_test_sets_estimated_against_known_and_counted(kernel, monkeypatch):
    kernel.add_pmu("cpu", 4)
    kernel.rates[0, 0] = 3
    monkeypatch.setattr(_core, "kernels", lambda: {"chain": (1, 16)})
    monkeypatch.setattr(selftest, "_cycles_per_step", lambda _, source: 16.1 if source == "counted" else 17)
    assert [(check.source, check.against, check.passed) for check in selftest.self_test().checks] == [
        ("estimated", "known", False),
        ("counted", "known", True),
        ("estimated", "counted", False),
    ]
