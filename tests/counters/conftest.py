from support.fake_kernel import kernel  # noqa: F401
