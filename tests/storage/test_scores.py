import pytest

from configs.errors import Depth2ActionError
from storage.scores import read_scores

VIDEOS, CLASSES = ["run/a.avi", "walk/b.avi"], ["run", "walk fast"]


def rows(tmp_path, text, videos=VIDEOS):
    (tmp_path / "scores.csv").write_text(text)
    return read_scores(str(tmp_path / "scores.csv")).rows(videos, 2, CLASSES).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "video,run,walk fast\nrun/a.avi,1.5,2\nwalk/b.avi,3,-4\n",
        "\ufeffMy scores\n\nWALK_FAST;File;Run;other\r\n"
        "-4;B;3;0\r\n;;;\r\n2;C:\\data\\run\\a.mp4;1,5;0\r\n",
        "split\tvideo\trun\twalk fast\n1\ta\t9\t9\nSplit 2\ta\t1.5\t2\n\tb\t3\t-4\n",
    ],
)
def test_a_file_as_users_save_it_reads_alike(tmp_path, text):
    assert rows(tmp_path, text) == [[1.5, 2], [3, -4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,run\na,1\nb,1\n", "one column for the class 'walk fast'"),
        ("video,run,walk fast\na,1,2\nrun/b,1,2\n", "no scores, in split 2, of: walk/b.avi"),
        (
            "video,run,walk fast\na,1,2\na,1,3\nb,1,2\n",
            "different scores for run/a.avi, on lines 2, 3",
        ),
        ("video,run,walk fast\na,1,\nb,1,2\n", "line 2: '' is not a score"),
        ("video,split,run,walk fast\na,test,1,2\n", "the split is 'test'"),
        ("video,split,run,walk fast\na,0,1,2\n", "not a number from 1 up"),
        ("a,1,2\n", "needs a header"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(Depth2ActionError, match=message):
        rows(tmp_path, text)


def test_one_row_never_serves_two_videos(tmp_path):
    with pytest.raises(Depth2ActionError, match="2 videos have this name"):
        rows(tmp_path, "video,run,walk fast\na,1,2\n", ["run/a.avi", "walk/a.avi"])
