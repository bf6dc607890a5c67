import os
import tempfile

import pytest

from testbed.core.caches import cache_folder


@pytest.fixture
def no_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"testbed-cache-{os.getuid()}"


def test_a_relative_cache_home_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "here")
    assert cache_folder("things") == tmp_path / ".cache" / "testbed" / "things"


def test_a_private_temporary_folder_stands_in_for_a_home_that_cannot_be_written(no_home):
    assert cache_folder("things") == no_home / "things"
    assert no_home.stat().st_mode & 0o777 == 0o700


def test_a_temporary_folder_that_others_can_write_is_not_used(no_home):
    no_home.mkdir()
    no_home.chmod(0o777)
    assert cache_folder("things") is None
