import pytest

from keras_attnmem.data.corpus import MAX_HELD_OUT, hold_out


@pytest.mark.parametrize("num_lines", [1, 3, 49, 50, 1000])
def test_the_last_tenth_is_held_out_however_the_text_is_broken_into_lines(num_lines):
    words, width = [f"w{i:04}" for i in range(5000)], -(-5000 // num_lines)
    lines = [" ".join(words[i : i + width]) for i in range(0, 5000, width)]
    train, valid = (" ".join(part).split() for part in hold_out(lines))
    assert train + valid == words and len(valid) == pytest.approx(500, abs=1)


def test_a_text_without_spaces_a_short_one_and_a_long_one():
    assert hold_out(["猫" * 20_000]) == (["猫" * 18_000], ["猫" * 2000])
    assert hold_out(["a b"] * 49) == (["a b"] * 49, [])
    assert len(hold_out(["a b"] * 40_000)[1]) == MAX_HELD_OUT
