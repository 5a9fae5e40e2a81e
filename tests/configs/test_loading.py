import re
from pathlib import Path

import pytest

from configs.errors import Depth2ActionError
from configs.loading import PRESETS, flatten, load_settings
from configs.settings import Settings
from models.streams import check_streams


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
        ("stdn.window=yes", "Bad value True for stdn.window"),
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
