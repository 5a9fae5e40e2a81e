from itertools import product

import pytest

from storage.datasets.names import people_in_names

LABELS = ("bend", "sit down", "wave1")


def find(template, people):
    clips = list(product(LABELS, people, (1, 2)))
    names = [
        template.format(label=label.replace(" ", "_"), person=person, take=take, count=count)
        for count, (label, person, take) in enumerate(clips)
    ]
    return people_in_names(names, [label for label, *_ in clips]), [who for _, who, _ in clips]


@pytest.mark.parametrize(
    ("template", "people"),
    [
        ("{label}/{person}_{label}{take}.avi", ("daria", "eli", "ira")),
        ("{label}/{label}-{person}-{take}.MP4", ("daria", "éli", "ira")),
        ("{label}/{person}_take{take}.mp4", ("P01", "P02")),
        ("{label}/Take {take} {person}.mp4", ("Subject 1", "Subject 2", "Subject 10")),
        ("{label}/{person}{take}.mp4", ("anna", "bob")),
        ("{label}/{person}_s{take}_{count}_rgb.mp4", ("anna", "bob")),
        ("{label}/{person}/{count}.mp4", ("daria", "eli")),
        ("{label}/{person}_{take}.mp4", ("01", "02", "03")),
        ("{label}/S00{take}C001{person}R001.avi", ("P001", "P002", "P003")),
        ("depth/{label}_{person}_e0{take}_sdepth.mat", ("s01", "s02")),
    ],
)
def test_the_part_that_recurs_across_classes_is_the_person(template, people):
    found, truth = find(template, people)
    assert found == [person.lower().replace(" ", "") for person in truth]


@pytest.mark.parametrize(
    ("template", "others"),
    [
        ("{label}/{count}.mp4", "ab"),
        ("{label}/{label}_{take}.mp4", "ab"),
        ("{label}/clip{take}.mp4", "ab"),
        ("{label}/IMG_{count}.MOV", "ab"),
        ("{label}/{person}_take{take}.mp4", ("left", "right")),
        ("{label}/x{count}_{label}.mp4", "ab"),
    ],
)
def test_counters_and_classes_are_not_people(template, others):
    assert find(template, others)[0] is None


def test_letter_case_makes_no_second_person():
    assert (
        people_in_names(["a/Eli", "b/eli", "a/ira", "b/IRA"], "abab") == ["eli"] * 2 + ["ira"] * 2
    )


@pytest.mark.parametrize("take", ["{}", "{:02}_rgb", "day{}", "s{}", "2024-01-0{}", "x{}"])
def test_many_takes_do_not_outrank_few_people(take):
    clips = list(product("ab", ("anna", "bob"), range(5)))
    names = [f"{label}/{person}_{take.format(n)}_{label}.avi" for label, person, n in clips]
    assert people_in_names(names, [c[0] for c in clips]) == [c[1] for c in clips]


def test_an_odd_name_or_a_missing_zero_does_not_spoil_the_rest():
    names = ["a/P01", "b/P1", "a/P02", "b/P02", "a/P03", "b/P03", "a/0001"]
    assert people_in_names(names, "abababa") == ["p01", "p01", "p02", "p02", "p03", "p03", ""]
