"""Each case runs a small package of its own in new processes, since only a new process reads the cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import testbed
from testbed.compiler import KEPT_FOLDERS

SOURCES = {
    "__init__": "",
    "settings": "RATE = 2\nNAME = 'not compiled in'\n",
    "parts": (
        "import numpy as np\nfrom numba.extending import register_jitable\nfrom testbed.settings import RATE\n"
        "TABLE = np.array((10, 20))\n@register_jitable\ndef scaled(x):\n    return x * RATE\n"
    ),
    "kernels": (
        "from testbed.compiler import jit\nfrom testbed.parts import TABLE, scaled\n"
        "@jit()\ndef run(x):\n    return scaled(x) + TABLE[1]\n"
    ),
}
RUN = "from testbed.kernels import run; print(run(1), 'loaded' if run.stats.cache_hits else 'compiled')"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "testbed"
    (folder / "core").mkdir(parents=True)
    for name in ("compiler.py", "core/caches.py"):
        shutil.copy(Path(testbed.__file__).parent / name, folder / name)
    for name, text in SOURCES.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package, *arguments, through=(), **variables):
    top = package.parent
    usual = {"PYTHONPATH": str(top), "XDG_CACHE_HOME": str(top / "cache"), "NUMBA_CACHE_DIR": ""}
    command = [*through, sys.executable, "-B", *(arguments or ("-c", RUN))]
    return subprocess.check_output(command, cwd=top, env=os.environ | usual | variables, text=True).strip()


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_an_edit_to_what_is_compiled_in_takes_effect_and_no_other_edit_recompiles(package):
    assert run(package) == "22 compiled"
    edit(package / "settings.py", "not compiled in", "still not")
    assert run(package) == "22 loaded"
    edit(package / "settings.py", "RATE = 2", "RATE = 3")  # two imports away
    assert run(package) == "23 compiled"
    edit(package / "parts.py", "x * RATE", "x - RATE")
    assert run(package) == "18 compiled"
    assert not list(package.rglob("*.nb?"))


def test_the_folders_that_were_used_longest_ago_go(package):
    root = package.parent / "cache" / "testbed" / "compiled"
    for age in range(KEPT_FOLDERS + 5):
        (root / str(age)).mkdir(parents=True)
        os.utime(root / str(age), (1e9 - age, 1e9 - age))
    run(package)
    assert {path.name for path in root.iterdir() if not list(path.rglob("*.nbi"))} == set(
        map(str, range(KEPT_FOLDERS - 1))
    )


def test_a_users_own_settings_and_functions_are_left_alone(package):
    theirs, script = package.parent / "theirs", package.parent / "mine.py"
    script.write_text(f"import numba\n{RUN}\nf = numba.njit(cache=True)(lambda: 0)\nprint(f.stats.cache_path)\n")
    assert Path(run(package, script, NUMBA_CACHE_DIR=str(theirs)).splitlines()[1]).parent == theirs
    assert list((theirs / "testbed").rglob("*.nbi"))


def test_a_read_only_installation_with_a_read_only_home_compiles_once(package):
    through = ("unshare", "--user") if os.getuid() == 0 else ()  # which takes away root's right to write anywhere
    if subprocess.run(["env", *through, "true"], capture_output=True).returncode:
        pytest.skip("nothing is read-only to root")
    home, temporary = package.parent / "home", package.parent / "tmp"
    home.mkdir(0o555)
    temporary.mkdir()
    package.chmod(0o555)
    variables = {"HOME": str(home), "XDG_CACHE_HOME": "", "TMPDIR": str(temporary)}
    assert [run(package, through=through, **variables) for _ in range(2)] == ["22 compiled", "22 loaded"]
    assert list(temporary.rglob("*.nbi")) and not list(home.iterdir())


def test_it_runs_with_nowhere_to_keep_anything(package):
    (package.parent / f"testbed-cache-{os.getuid()}").touch()
    nowhere = {"XDG_CACHE_HOME": os.devnull, "TMPDIR": str(package.parent)}
    assert run(package, **nowhere) == "22 compiled"
    assert not list(package.parent.rglob("*.nb?"))
