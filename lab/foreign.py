"""Windows under Wine, and the macOS and MSVC compiles. All take Python from conda-forge."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from lab import host


def _conda_python(target: str, *options: str) -> Path:
    if not shutil.which("micromamba"):
        raise host.LabError("this route needs micromamba on PATH, to fetch another system's Python")

    def fill(folder: Path) -> None:
        folder.rmdir()
        host.run(
            *("micromamba", "create", "--quiet", "--yes", "--root-prefix", host.BUILD / "mamba"),
            *("--prefix", folder, "--channel", "conda-forge", "--platform", target, *options, "python=3.11"),
            env={"CONDA_PKGS_DIRS": str(host.BUILD / "mamba/pkgs")},
        )

    return host.cached(host.BUILD / target / "python", fill)


def wine() -> bool | None:
    if platform.machine() != "x86_64":
        print("Wine needs an x86-64 host")
        return None
    host.install("wine", "wine64", "gcc-mingw-w64-x86-64-win32")
    python, folder = _conda_python("win-64"), host.BUILD / "win-64"
    wanted = ["--platform=win_amd64", "--python-version=3.11", "colorama", *host.requirements()]
    site = host.cached(folder / "site", lambda to: host.pip_install(to, *wanted), wanted)
    work = folder / "work"
    options = ["-DMS_WIN64", f"-I{python / 'include'}", f"-L{python / 'libs'}", "-lpython3"]
    host.compile_core(["x86_64-w64-mingw32-gcc"], host.stage(work) / "_core.pyd", *options)
    environment = os.environ | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d",
        "WINEPATH": f"Z:{python / 'Library/bin'}",
        "PYTHONPATH": f"Z:{work};Z:{site}",
    }
    command = ["timeout", "600", "wine", python / "python.exe", "checks/every_call.py"]
    # Windows Python cannot start on a terminal or file that Wine does not understand, but can on pipes.
    done = subprocess.run(
        command, cwd=work, env=environment, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    subprocess.run(["wineserver", "--wait"], env=environment, check=False)
    print(done.stdout.decode(errors="replace"), end="")
    return done.returncode == 0


def macos() -> bool:
    zig = host.cached(host.BUILD / "zig", lambda to: host.pip_install(to, "ziglang"))
    caches = [f"ZIG_{kind}_CACHE_DIR={host.BUILD / 'zig-cache'}" for kind in ("GLOBAL", "LOCAL")]
    for machine, target in (("aarch64", "osx-arm64"), ("x86_64", "osx-64")):
        headers = _conda_python(target, "--no-deps") / "include/python3.11"
        compiler = ["env", *caches, zig / "ziglang/zig", "cc", "-target", f"{machine}-macos"]
        output = host.BUILD / target / "_core.abi3.so"
        host.compile_core(compiler, output, f"-I{headers}", "-undefined", "dynamic_lookup")
        print(f"compiled and linked for {machine} macOS; not run")
    return True


def msvc() -> bool:
    host.install("clang", "mingw-w64-x86-64-dev")
    headers = _conda_python("win-64") / "include"
    compiler = ["clang", "--target=x86_64-pc-windows-msvc", "-fgnuc-version=12", "-c"]
    options = [flag for flag in host.C_FLAGS if flag != "-shared"]
    options += ["-std=c11", "-include", host.PROJECT / "lab/as_msvc.h", f"-I{host.SOURCE / 'include'}"]
    options += ["-isystem", headers, "-idirafter", "/usr/share/mingw-w64/include"]
    objects = host.emptied(host.BUILD / "win-64/msvc")
    host.run(*compiler, *options, *sorted(host.SOURCE.glob("_native/*.c")), cwd=objects)
    print("compiled the MSVC branches for x86-64 Windows; not linked or run")
    return True
