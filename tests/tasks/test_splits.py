import pytest

from configs.errors import Depth2ActionError
from configs.loading import load_settings
from storage.datasets.dataset import Clip, Dataset, Split
from tasks.running.groups import Likeness
from tasks.running.splits import choose_protocol
from tasks.running.video import Video


def protocol(rows, overrides="", splits=()):
    """`rows` are words of three letters: label, group ("-" for none) and content."""
    clips = [Clip(f"{n}.avi", "", row[0], row[1].strip("-")) for n, row in enumerate(rows.split())]
    videos = [Video.of(clip, row[2]) for clip, row in zip(clips, rows.split(), strict=True)]
    settings, unlike = load_settings("", overrides), Likeness({}, {}, has_one_backdrop=True)
    return choose_protocol(Dataset(clips, splits), videos, settings, lambda: unlike)


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_identical_files_stay_on_one_side(seed):
    found = protocol("ap1 bp2 aq3 bq4 ar1 br5 as6 bs7 at8 bt9", f"seed={seed}")
    assert len(found.splits) == 4
    for split in found.splits.values():
        assert not {v.group for v in split.train} & {v.group for v in split.test}
        assert not {v.digest for v in split.train} & {v.digest for v in split.test}
    assert sorted(v.name for s in found.splits.values() for v in s.test) == [
        f"{n}.avi" for n in range(10)
    ]


def test_train_only_groups_are_never_tested():
    for split in protocol("ap1 bp2 aq3 bq4 ar5 br6", "data.train_only=P").splits.values():
        assert {v.group for v in split.train} - {v.group for v in split.test} >= {"p"}


def test_a_given_split_does_not_train_on_a_copy_of_a_test_video():
    found = protocol("a-1 a-2 b-3 a-1", splits=[Split([0, 1, 2], [3])])
    assert [video.name for video in found.splits[1].train] == ["1.avi", "2.avi"]
    assert "0.avi" in found.notes[0]


def test_a_group_on_both_sides_of_a_given_split_is_named_whatever_its_letter_case():
    found = protocol("ae1 bq2 aE3 br4", splits=[Split([0, 1], [2, 3])])
    assert found.notes == ["The given split has these groups on both sides: e"]


@pytest.mark.parametrize("splits", [(), [Split([0, 1, 2, 3], [4, 5])]])
def test_one_file_under_two_labels_is_named(splits):
    note, *_ = protocol("a-1 b-1 a-2 b-3 a-4 b-5", splits=splits).notes
    assert note.endswith("at most one is right: 0.avi (a) and 1.avi (b)")


@pytest.mark.parametrize(
    ("rows", "overrides", "message"),
    [
        ("a-1 a-2", "", "needs two classes"),
        ("a-1 a-2 b-3", "", "Too few clips.*: b"),
        ("ap1 ap2 bp3 bp4", "", "Too few clips"),
        ("a-1 A-2", "", "differ only in letter case"),
        ("a-1 a-2 b-3 b-4", "data.splits=3", "split 3, and there are only: 1, 2"),
        ("ap1 aq2 bp3 bq4", "data.train_only=z", "names z, but the groups are: p, q"),
    ],
)
def test_what_cannot_be_split_says_why(rows, overrides, message):
    with pytest.raises(Depth2ActionError, match=message):
        protocol(rows, overrides)
