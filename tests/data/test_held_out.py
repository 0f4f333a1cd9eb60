import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem.data.held_out import MAX_HELD_OUT_LINES, hold_out, hold_out_text
from keras_attnmem.data.stories import Example, story_groups


@pytest.mark.parametrize("num_lines", [1, 3, 49, 50, 1000])
def test_the_last_tenth_is_held_out_however_the_text_is_broken_into_lines(num_lines):
    words, width = [f"w{i:04}" for i in range(5000)], -(-5000 // num_lines)
    lines = [" ".join(words[i : i + width]) for i in range(0, 5000, width)]
    train, valid = (" ".join(part).split() for part in hold_out_text(lines))
    assert train + valid == words and len(valid) == pytest.approx(500, abs=1)


def test_a_text_without_spaces_a_short_one_and_a_long_one():
    assert hold_out_text(["猫" * 20_000]) == (["猫" * 18_000], ["猫" * 2000])
    assert hold_out_text(["a b"] * 49) == (["a b"] * 49, [])
    assert len(hold_out_text(["a b"] * 40_000)[1]) == MAX_HELD_OUT_LINES


@given(st.lists(st.integers(0, 60), min_size=1, max_size=300), st.integers(0, 9))
def test_a_split_loses_nothing_and_parts_no_group(groups, seed):
    train, valid = hold_out(range(len(groups)), seed, groups=groups)
    assert sorted(train + valid) == list(range(len(groups))) and len(valid) <= len(groups) / 5
    assert not {groups[row] for row in train} & {groups[row] for row in valid}


def test_groups_too_large_to_hold_out_are_named_as_the_reason(caplog):
    hold_out(range(201), 0, groups=[number // 50 for number in range(201)])
    assert "Only 1 of the 201" in caplog.text


def test_training_keeps_two_of_each_label():
    labels = [number % 45 for number in range(100)]
    train, valid = hold_out(labels, 0, labels=labels)
    assert len(valid) == 10 and min(map(train.count, labels)) == 2


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_questions_about_the_start_of_a_story_belong_to_the_whole(is_shuffled):
    stories = [[f"Ann{n} came.", "Bob left.", "Cy sat."] for n in range(20)]
    rows = [(n, "\n".join(story[:end])) for n, story in enumerate(stories) for end in (1, 2, 3)]
    if is_shuffled:
        random.Random(0).shuffle(rows)
    groups = story_groups([Example(story, "Who?", "Bob", ()) for _, story in rows])
    assert groups == ["\n".join(stories[n]) for n, _ in rows]
