import os
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

from configs.errors import DamagedArtifactError, Depth2ActionError
from models.rows import chunks
from storage.cache import artifacts, keys
from storage.cache.atomic import abandoned_files, atomic_path
from storage.tables import to_csv

MAPS = np.random.default_rng(0).random((10, 30, 40)).astype(np.float16)


@pytest.fixture
def artifact(tmp_path):
    with artifacts.create(tmp_path / "a.h5", stage="depth", settings={"size": 3}) as writer:
        writer.append("depth", MAPS[:4])
        assert not list(tmp_path.glob("*.h5"))
        writer.append("depth", MAPS[4:])
        writer.put({"names": np.array(["é", "long name"])})
    return tmp_path / "a.h5"


def test_stock_h5py_reads_an_artifact(artifact):
    with h5py.File(artifact) as file:
        np.testing.assert_array_equal(file["depth"], MAPS)
        assert file["names"].asstr()[0] == "é"
        assert (file.attrs["format_version"], file.attrs["settings"]) == (1, '{"size": 3}')


def test_chunks_overlap_as_asked(artifact):
    found = list(chunks(artifacts.Reader(artifact)["depth"], 3, overlap=1))
    np.testing.assert_array_equal(found, [MAPS[0:4], MAPS[3:7], MAPS[6:10]])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(artifact):
    before = artifact.read_bytes()
    with pytest.raises(ZeroDivisionError), artifacts.create(artifact) as writer:
        writer.append("depth", MAPS[: 1 // 0])
    assert (os.listdir(artifact.parent), artifact.read_bytes()) == (["a.h5"], before)


@pytest.mark.parametrize("seed", range(30))
def test_damage_never_reads_as_other_values(artifact, seed):
    data = bytearray(artifact.read_bytes())
    position = np.random.default_rng(seed).integers(len(data))
    artifact.write_bytes(data[:position])
    assert not artifacts.finished_size(artifact)
    data[position] ^= 0xFF
    artifact.write_bytes(data)
    try:
        np.testing.assert_array_equal(artifacts.read_arrays(artifact)["depth"], MAPS)
    except DamagedArtifactError:
        assert not artifacts.is_sound(artifact)


def test_a_later_format_is_refused(artifact):
    with h5py.File(artifact, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(Depth2ActionError, match="Upgrade"):
        artifacts.read_arrays(artifact)


def test_leftovers_are_those_of_dead_or_long_idle_writers(tmp_path):
    code = (
        "import os, pathlib, sys; from storage.cache.atomic import atomic_path\n"
        "with atomic_path(pathlib.Path(sys.argv[1])) as path: path.touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "dead.h5"], check=True)
    (dead,) = tmp_path.iterdir()
    (tmp_path / "mine.partial").touch()
    elsewhere = tmp_path / f".other-host.1.{'0' * 32}.partial"
    elsewhere.touch()
    with atomic_path(tmp_path / "live.h5") as live:
        live.touch()
        assert list(abandoned_files(tmp_path)) == [dead]
        os.utime(elsewhere, (0, time.time() - 4000))
        assert set(abandoned_files(tmp_path)) == {dead, elsewhere}


def test_the_index_spares_reading_but_sees_an_edit_that_keeps_size_and_date(tmp_path, monkeypatch):
    file, index = tmp_path / "video", tmp_path / "index.json"
    file.write_bytes(b"one")
    monkeypatch.setattr(keys, "_SETTLING_NS", 0)
    time.sleep(0.05)
    first = keys.content_digests([[str(file)]], index)
    with monkeypatch.context() as patch:
        patch.setattr(keys, "file_digest", None)
        assert keys.content_digests([[str(file)]], index) == first
    stat = file.stat()
    file.write_bytes(b"two")
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert keys.content_digests([[str(file)]], index) != first


def test_formulas_stay_text():
    assert to_csv(["a"], [["=1+1"], ["-x,y"], [-1.5]]).split() == ["a", "'=1+1", '"\'-x,y"', "-1.5"]
