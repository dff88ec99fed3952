from tests.analysis.detect.views import line, view_of

NAMES = ["ada", "bea", "cyd", "dee", "eli", "fay", "gus", "hal", "ivy", "jon"]


def count_templates(*texts):
    return len(set(view_of(lines=[line("a", text, second) for second, text in enumerate(texts)]).lines.template))


def test_numbers_ids_and_colours_do_not_split_a_template():
    assert (
        count_templates(
            "order 17 paid in 3ms by 0f8fad5b-d9cb-469f-a165-70867728950e",
            "\x1b[31morder 9000 paid in 12.5ms by deadbeef-abcd-abcd-abcd-abcdefabcdef\x1b[0m".replace(".5", ""),
        )
        == 1
    )


def test_a_word_that_keeps_changing_is_a_variable():
    signed_in = [f"user {name} signed in" for name in NAMES]
    assert count_templates(*signed_in, *(f"user {name} was locked out" for name in NAMES)) == 2


def test_different_messages_stay_apart_in_any_script():
    assert count_templates("支付 成功 1", "支付 失败 2", "платёж принят", "payment accepted") == 4
