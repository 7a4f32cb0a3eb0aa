import pytest

from cotkit.data import load_task


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that saves a file and loads it by a relative path, which keeps messages short."""
    monkeypatch.chdir(tmp_path)

    def save_and_load(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_task(name, **options)

    return save_and_load
