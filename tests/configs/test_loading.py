import re
from pathlib import Path

import pytest
from luigi.cmdline_parser import CmdlineParser

from configs.errors import Depth2ActionError
from configs.loading import PRESETS, flatten, load_settings
from configs.settings import Settings
from models.streams import check_streams
from pipeline import RunDataset


def test_each_layer_beats_the_one_before(tmp_path):
    config = tmp_path / "mine.yaml"
    config.write_text("stdn: {bands: 2, percentile: 90}\nmotion.length: 4\n")
    defaults = {"stdn.window": 8, "stdn.bands": 5}
    settings = load_settings(str(config), "stdn.percentile=80", dataset_defaults=defaults)
    assert (settings.stdn.window, settings.stdn.bands, settings.stdn.percentile) == (8, 2, 80)
    assert settings.motion.length == 4


def test_values_need_no_quoting():
    settings = load_settings(
        "", r"depth.model=my models/v 2 data.group_pattern=[a-z]+\d data.splits=[1, 3] svm.c=1e-2"
    )
    assert settings.depth.model == "my models/v 2"
    assert settings.data.group_pattern == r"[a-z]+\d"
    assert (settings.data.splits, settings.svm.c) == ((1, 3), 0.01)
    assert load_settings("", "data.splits=2").data.splits == (2,)
    assert load_settings("", "data.train_only=a,b").data.train_only == ("a", "b")


def test_a_file_replaces_the_streams_and_set_adds_to_them(tmp_path):
    (tmp_path / "one.yaml").write_text("streams:\n  only: {source: mdmm}\n")
    settings = load_settings(str(tmp_path / "one.yaml"), "streams.more.source=difference")
    assert list(settings.streams) == ["only", "more"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("stdn.windw=8", "Unknown setting stdn.windw. Did you mean window.*method, window, bands"),
        ("stdm.window=8", "Unknown setting stdm.*frames, depth, stdn"),
        ("stdn.window=0", "Bad value 0 for stdn.window"),
        ("stdn.window=yes", "Bad value 'yes' for stdn.window"),
        ("stdn.window=true", "Bad value True for stdn.window"),
        ("svm.c=1e300", "Bad value '1e300' for svm.c"),
        ("frames.fps=1e-300", "for frames.fps"),
        ("svm.c=.nan", "Bad value nan for svm.c"),
        ("fusion.descriptors=mid", "'mid'.*'fc6', 'conv5', 'early', 'late'"),
        ("fusion.streams=rgb", "'rgb'.*depth-spatial, depth-temporal"),
        ("fusion.descriptors=end-to-end", "streams.depth-spatial.tuned=true"),
        ("depth.model=sensor stdn.method=warp", "no RGB"),
        ("stdn=3", "stdn is a section"),
        ("stdn.window", "key=value"),
        ("data.group_pattern=(", "not a regular expression"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(Depth2ActionError, match=message):
        check_streams(load_settings("", overrides))


@pytest.mark.luigi
def test_repeated_flags_are_merged_in_order(tmp_path):
    (mine := tmp_path / "my file.yaml").write_text("frames: {fps: 6, size: 100}")
    words = ["RunDataset", "--dataset", "demo", "--config", str(mine), "--config", "FAST"]
    words += ["--set", "seed=1 svm.c=2", "--RunDataset-set", "seed=3", "--set", "svm.folds=4"]
    with CmdlineParser.global_instance(words) as parser:
        task = parser.get_task_obj()
    settings = task.job.settings
    assert (settings.frames.fps, settings.frames.size) == (3, 100)
    assert (settings.seed, settings.svm.c, settings.svm.folds) == (3, 2, 4)
    assert task.arguments().count("--config") == 2
    assert RunDataset(dataset="demo", config=["fast", mine]).job.settings.frames.fps == 6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_are_decimal_and_names_stay_as_typed(tmp_path, encoding):
    text = (
        "stdn: {window: 010}\r\ndata:\r\n  train_only: [01, 010, 7, no, 1.10, 2020-01-01, é]\r\n"
        "streams:\r\n  on: &one {source: depth, tuned: yes}\r\n  off: {<<: *one, source: mdmm}\r\n"
    )
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    settings = load_settings(str(tmp_path / "a.yaml"), "seed=010")
    assert settings.stdn.window == settings.seed == 10
    assert settings.data.train_only == ("01", "010", "7", "no", "1.10", "2020-01-01", "é")
    streams = [(name, each.source, each.tuned) for name, each in settings.streams.items()]
    assert streams == [("on", "depth", True), ("off", "mdmm", True)]
    assert load_settings("", "data.train_only=010").data.train_only == ("010",)


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)
BAD_FILES = {
    "line 3 repeats stdn, from line 1": "stdn: {window: 8}\nseed: 1\nstdn: {bands: 2}",
    "line 2 repeats stdn.window, from line 1": "stdn: {window: 8}\nstdn.window: 4",
    "more than 10,000 values": ALIASES,
    "10,000 values": "".join(f"k{n}: 1\n" for n in range(50_000)),
    "nested more than 20": "seed: " + "[" * 500,
    "nested more than": "seed: &a [*a]",
    "more than 20 deep": "a." * 90 + "a: 1",
    "larger than 1,000,000 bytes": "#" * 2_000_000,
    "over 10,000 characters": "seed: " + "9" * 20_000,
    "Bad value '999": "seed: " + "9" * 9000,
    "and 1,995 more": "".join(f"k{n}: 1\n" for n in range(2000)),
    "has a tag": "seed: !!python/name:os.getcwd",
    "Bad value 'abc'": "seed: !!int abc",
    "not the name of a setting": "? [a]\n: 1",
    "line 2 is not valid YAML": "stdn:\n\twindow: 8",
    "single document": "seed: 1\n---\nseed: 2",
    "not UTF-8": "# caf\xe9\nseed: 1",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_in_a_few_lines(tmp_path, message):
    (tmp_path / "a.yaml").write_bytes(BAD_FILES[message].encode("cp1252"))
    with pytest.raises(Depth2ActionError, match=message) as error:
        load_settings(str(tmp_path / "a.yaml"))
    assert len(str(error.value)) < 1500


def test_an_unknown_config_lists_the_presets():
    with pytest.raises(Depth2ActionError, match=r"all-streams, best-depth, .*, prnn, sensor"):
        load_settings("quickest")


@pytest.mark.parametrize("name", PRESETS)
def test_presets_fuse_streams_that_they_have(name):
    settings = load_settings(name)
    assert set(settings.fused_streams) <= set(settings.streams)


def test_the_docs_name_every_setting():
    page = "".join(
        (Path(__file__).parents[2] / f"docs/{n}.md").read_text() for n in ("settings", "prnn")
    )
    for key, _ in flatten(Settings().model_dump()):
        key = re.sub(r"^streams\.[\w-]+", "streams.NAME", key)
        key = re.sub(r"^tuning\.(spatial|temporal|c3d)", "tuning.KIND", key)
        assert f"`{re.sub(r'^slurm[.](light|network|fit|tuning)[.]', 'slurm.KIND.', key)}`" in page


def test_a_sensors_streams_can_be_edited():
    settings = load_settings("", "depth.model=sensor streams.pose-resnet.network=hog")
    assert [stream.network for stream in settings.streams.values()] == ["hog", "hog"]
