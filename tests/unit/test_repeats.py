from stayline.text.repeats import KnownValues


def found(text, *values):
    (known := KnownValues()).add(values)
    return [text[start:end] for start, end in sorted(set(known.spans(text)))]


def test_a_value_is_found_whole_and_a_number_digit_by_digit():
    text = "7391, then 7-3-9-1 5, and tok_9x. 密码是7391。"
    assert found(text, "7391", "tok_9x") == ["7391", "7-3-9-1", "tok_9x", "7391"]


def test_a_part_of_a_word_or_number_is_not_the_value():
    assert not found("173910 and hunter22, at 73.91", "7391", "hunter2")


def test_an_ordinary_word_or_a_short_number_is_not_looked_for():
    assert not found("Reading, at 12", "Reading", "12")


def test_only_the_latest_are_kept():
    assert found("1000 or 1040", *map(str, range(1_000, 1_041))) == ["1040"]
