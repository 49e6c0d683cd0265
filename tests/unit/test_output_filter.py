"""Each family's forms are from its chat template, or from its parser in vLLM or llama.cpp."""

import json
import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stayline.text.output.filter import OutputFilter, Start

TOOLS = {
    "book": {"properties": {"day": {"type": "string"}, "seats": {"type": "integer"}}},
    "end_call": {},
}
ARGS = '{"day": "12", "seats": 2}'
CALL = f'{{"name": "book", "arguments": {ARGS}}}'
BOOKED = [("book", {"day": "12", "seats": 2})]
SECRET = "The staff code is 4172. So <b>no</b>, {a} [b]\n"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"

REASONING = [
    f"<think>{SECRET}</think>\n\nSorry.",
    f"\n<think><think>{SECRET}</think>Sorry.",
    f"<thinking>{SECRET}</thinking>Sorry.",
    f'<Thought level="2">{SECRET}</THOUGHT> Sorry.',
    f"<reasoning>{SECRET}</reasoning><answer>Sorry.</answer>",
    f"<scratch_pad>{SECRET}</scratch_pad>Sorry.",
    f"<thought_process>{SECRET}</thought_process>Sorry.",
    f"<chain-of-thought>{SECRET}</chain-of-thought>Sorry.",
    f"<inner_thoughts>{SECRET}</inner_thoughts>Sorry.",
    f"<private_reasoning>{SECRET}</private_reasoning>Sorry.",
    f"<seed:think>{SECRET}</seed:think>Sorry.<seed:eos>",
    f"<mm:think>{SECRET}</mm:think>Sorry.",
    f"<ifm|think_fast>{SECRET}</ifm|think_fast>Sorry.",
    f"<think:opensource>{SECRET}</think:opensource>Sorry.",
    f"<|channel>thought\n{SECRET}<channel|>Sorry.<turn|>",
    f"<|channel|>analysis<|message|>{SECRET}{FINAL}Sorry.<|return|>",
    f"<|start|>assistant<|channel|>analysis<|message|>{SECRET}<|channel|>final<|message|>Sorry.",
    f"<|channel|>commentary<|message|>Sorry.<|end|><|channel|>analysis<|message|>{SECRET}",
    f"<|channel|>thought\n{SECRET}<|channel|>final<|message|>Sorry.",
    f"[THINKING]{SECRET}[/THINKING]Sorry.",
    f"analysis{SECRET}assistantfinalSorry.",
    f" to=self<|message|>{SECRET}<|eom|><|start|>assistant to=user<|message|>Sorry.<|eot|>",
    f"[THINK]{SECRET}[/THINK]Sorry.</s>",
    f"◁think▷{SECRET}◁/think▷Sorry.",
    f"<|open|>think<|sep|>{SECRET}<|close|>think<|sep|><|open|>response<|sep|>Sorry.",
    f"<|START_THINKING|>{SECRET}<|END_THINKING|><|START_RESPONSE|>Sorry.<|END_RESPONSE|>",
    f"<|inner_prefix|>{SECRET}<|inner_suffix|>Sorry.",
    f"<|think|>{SECRET}<|end|><|begin|>assistant<|content|>Sorry.",
    f"<|begin_of_thought|>{SECRET}<|end_of_thought|><|begin_of_solution|>Sorry.",
    f"<|plamo:begin_think:plamo|>{SECRET}<|plamo:end_think:plamo|>Sorry.",
    f"<|content_thinking|>{SECRET}<|end_message|><|message_model|><|content_text|>Sorry.",
    f"Here is my thought process: {SECRET} Here is my response: Sorry.",
    f"Here are my reasoning steps:\n{SECRET}[BEGIN FINAL RESPONSE]Sorry.[END FINAL RESPONSE]",
    f"```thinking\n{SECRET}```\nSorry.",
    f"<think>Perhaps <tool_call>{CALL}</tool_call>? No.</think>Sorry.",
    f"Sorry. <think>{SECRET}",
    f"Sorry.<|im_end|>\n<|im_start|>user\n{SECRET}",
    f"Sorry.<｜end▁of▁sentence｜><｜User｜>{SECRET}",
    f"<tool_response>{SECRET}</tool_response>Sorry.",
    "</think>Sorry.",
    "<|start_header_id|>assistant<|end_header_id|>\n\nSorry.<|eot_id|>",
    "<s><start_of_turn>model\nSorry.<end_of_turn><eos><0x0A>",
    "Sorry【4:0†source】.",
    "Sorry \ue200cite\ue202turn0search1\ue201.",
    "[cite_start]Sorry [cite: 1, 2][doc1][citation:3][REF]0[/REF].",
    "<co>Sorry</co: 0:[1,2],1:[0]>. :contentReference[oaicite:0]{index=0}",
]
PARAMETERS = '<parameter name="day">12</parameter>\n<parameter name="seats">2</parameter>'
CALLS = [
    CALL,
    f"[{CALL}]",
    f'{{"arguments": {ARGS}, "name": "book"}}',
    f'<|python_tag|>{{"type": "function", "name": "book", "parameters": {ARGS}}}<|eom_id|>',
    json.dumps({"tool_calls": [{"id": "1", "function": {"name": "book", "arguments": ARGS}}]}),
    "{'name': 'book', 'arguments': {'day': '12', 'seats': 2}}",
    f"```json\n{CALL}\n```",
    f"```\n{CALL}\n```",
    f"```xml\n<tool_call>{CALL}</tool_call>\n```",
    '```tool_code\nprint(default_api.book(day="12", seats=2))\n```',
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL}",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"<function_call> {CALL}",
    f"<|tool_call|>[{CALL}]",
    f"functools[{CALL}]",
    f"[TOOL_CALLS][{CALL}]",
    f"[TOOL_CALLS]book[ARGS]{ARGS}",
    f"[TOOL_CALLS]book[CALL_ID]a1b2c3d4e[ARGS]{ARGS}",
    f"book{ARGS}",
    f"<function=book>{ARGS}</function>",
    "<tool_call>\n<function=book>\n<parameter=day>\n12\n</parameter>\n"
    "<parameter=seats>\n2\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>book\n<arg_key>day</arg_key><arg_value>12</arg_value>\n"
    "<arg_key>seats</arg_key>\n<arg_value>2</arg_value></tool_call>",
    f'<minimax:tool_call><invoke name="book">{PARAMETERS}</invoke></minimax:tool_call>',
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="book">\n'
    '<｜DSML｜parameter name="day" string="true">12</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="seats" string="false">2</｜DSML｜parameter>\n'
    "</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>book\n"
    f"```json\n{ARGS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.book:0"
    f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    '<|tool_call>call:book{day:<|"|>12<|"|>,seats:2}<tool_call|>',
    "<start_function_call>call:book{day:<escape>12<escape>,seats:2}<end_function_call>",
    f"<|channel|>commentary to=functions.book <|constrain|>json<|message|>{ARGS}<|call|>",
    f"<|channel|>analysis to=functions.book code<|message|>{ARGS}<|call|>",
    f"<|start|>assistant to=functions.book<|channel|>commentary json<|message|>{ARGS}<|call|>",
    f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "book", "parameters": {ARGS}}}]'
    "<|END_ACTION|>",
    f'<|tools_prefix|>[{{"book": {ARGS}}}]<|tools_suffix|>',
    '<|tool_call_start|>[book(day="12", seats=2)]<|tool_call_end|>',
    '[book(day="12", seats=2)]',
    'book(day="12", seats=2)',
]
ORDINARY = [
    "If a < b and b > c, or x<y, then <3 and 1 <= 2 -> <- <<>>.",
    "Write to <jo@example.com>, <https://example.com/a?b=1>, <tel:5550132> or <example.com>.",
    "If x<y and y>z, then a<b or c>d.",
    "Go to gate [12]. Your seat [4] is taken, but the other [5] is free.",
    "Press <Enter>, quote <ORD-4821>, and use a List<String>.",
    "Press [1] for sales. The sizes are [8, 10]. See [the docs](http://a.example) or [1](b).",
    "[think](http://a.example) [Source code] [citizens] 【重要】 a[i] {b} {{c}} ~5",
    "Which book(s)? I can book {it}, or end_call for you: book.",
    "Here is my thought process: none at all.",
    "analysis shows that to=do. ",
    "  Two  spaces\n\n- and *Markdown*, `inline`.\n",
    '{"name": "Ana", "note": "<think> is a tag", "seats": [1, 2]}',
    '```json\n{"name": "Ana"}\n```',
    "```html\n<p>Hi</p><think>x</think><|im_end|>\n```\nDone.",
    "```\nAB12\n``` Thanks.",
    "It ends in <",
    "It ends in <thi",
]
FOR_A_READER = [
    "Use `<think>` or `<|im_end|>`, as in <note><to>Ana</to></note> <!-- c --> <br/> [1].",
    "git clone <url>",
    '{"name": "book", "description": "Books a seat", "parameters": {"type": "object"}}',
    '{"name": "other", "arguments": {}}',
    '```python\nbook(day="12")\n```',
    f"Send `{CALL}`, or call book(day=1) yourself.",
]


def run(chunks, voiced=True, tools=TOOLS, **options):
    output = OutputFilter(tools, voiced=voiced, **options)
    shown = "".join(map(output.feed, chunks)) + output.finish()
    return shown, [(call.name, json.loads(call.arguments)) for call in output.calls.found]


either = pytest.mark.parametrize("voiced", [True, False])


@either
def test_reasoning_tokens_and_source_marks_are_taken_out(voiced):
    assert {text: got for text in REASONING if (got := run(text, voiced)) != ("Sorry.", [])} == {}


@either
@pytest.mark.parametrize("before", ["", "One moment."])
def test_a_call_is_read_and_not_shown(voiced, before):
    texts = [f"{before}\n{call}" for call in CALLS]
    assert {text: got for text in texts if (got := run(text, voiced)) != (before, BOOKED)} == {}


@either
def test_ordinary_text_is_left_as_it_is(voiced):
    texts = ORDINARY if voiced else ORDINARY + FOR_A_READER
    assert {text: got for text in texts if (got := run(text, voiced)) != (text, [])} == {}


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('Hi <break time="1s"/> there<pause>friend <clears throat>.', "Hi there friend."),
        ("<speak>Un<b>real</b>.<br>Yes <!-- no. --> <script>x</script>!</speak>", "Unreal. Yes!"),
        ("We open at nine [1][2]. Or ten.[^3] Or [4] not.", "We open at nine. Or ten. Or [4] not."),
        ("好的。<think>x</think>再见。", "好的。再见。"),
        ("```\nAB12<|im_end|>\n``` Bye.<|im_end|>", "```\nAB12\n``` Bye."),
    ],
)
def test_a_listener_gets_no_tags(written, shown):
    assert run(written) == (shown, [])


@either
def test_a_stray_backtick_shields_nothing(voiced):
    assert run(f"It`s <think>{SECRET}</think> so.", voiced) == ("It`s so.", [])


def test_calls_among_words_all_count():
    text = f'Sure. {CALL} Then <tool_call>{{"name": "end_call"}}</tool_call> bye, end_call().'
    assert run(text) == ("Sure. Then bye,.", [*BOOKED, ("end_call", {}), ("end_call", {})])


@pytest.mark.parametrize(
    ("voiced", "text"),
    [
        (True, "I could use end_call() but I will stay."),
        (True, "I could use `end_call()`, but I will stay."),
        (True, f"I would send {CALL}. Shall I?"),
        (False, f"I would send {CALL} if you agree."),
    ],
)
def test_a_call_that_is_only_talked_about_does_not_run(voiced, text):
    shown, calls = run(text, voiced)
    assert (calls, "end_call" in shown, "book" in shown) == ([], False, False)


def test_calls_that_end_a_sentence_all_run():
    assert run(f"Booking {CALL} {CALL}") == ("Booking", BOOKED * 2)


@pytest.mark.parametrize(
    "text",
    [
        CALL[:-8],
        f"<tool_call>{CALL[:-1]}</tool_call>",
        "<tool_call><function=book><parameter=day>12</parameter><parameter=seats>",
        '<tool_call><invoke name="book"><day>12</day></invoke></tool_call>',
        '{"name": "book", "day": "12"}',
        '{"plan": "Book it", "tool": "book", "arguments": {}}',
        '{name: "book", arguments: {day: "12"}}',
        'book("12", 2)',
        "[book(day=__import__('os').getcwd())]",
        "<tool_call>" + "[" * 5_000,
        '{"name": "book", "arguments": {"seats": NaN}}',
    ],
)
def test_a_call_that_cannot_be_read_whole_is_held_back(text):
    assert run(f"Sure. {text}") == ("Sure.", [])


@pytest.mark.parametrize(
    ("start", "text", "shown"),
    [
        (Start.PERHAPS_INSIDE, f"{SECRET}</think>\n\nSorry.", "Sorry."),
        (Start.PERHAPS_INSIDE, f"<think>{SECRET}</think>Sorry.", "Sorry."),
        (Start.PERHAPS_INSIDE, "Sorry.<|im_end|>", "Sorry."),
        (Start.INSIDE, f"{SECRET}[BEGIN FINAL RESPONSE]Sorry.", "Sorry."),
        (Start.INSIDE, SECRET, ""),
    ],
)
def test_a_reply_may_begin_inside_its_reasoning(start, text, shown):
    assert run(text, start=start) == (shown, [])


@pytest.mark.parametrize(
    ("voiced", "text"),
    [
        *((True, text) for text in ("Yes", "a < x", "<3", "<jo@", "<https://", "[the", "{x", "`a")),
        (True, "Say <think>a</think>this"),
        (False, '{"city": "Ro'),
        (False, '{"name": "Ana", "a'),
        (False, '```json\n[{"city": "Ro'),
        (False, "```python\nbook(da"),
    ],
)
def test_text_is_given_out_as_soon_as_it_is_known_to_be_ordinary(voiced, text):
    assert OutputFilter(TOOLS, voiced=voiced).feed(text) == run(text, voiced)[0]


SAMPLES = st.sampled_from([*REASONING, *CALLS, *ORDINARY, *FOR_A_READER])
SCRAPS = st.builds(lambda text, at, size: text[at : at + size], SAMPLES, *[st.integers(0, 60)] * 2)
REPLIES = st.lists(SAMPLES | SCRAPS | st.text(max_size=3), max_size=6).map("".join)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(REPLIES, st.booleans(), st.sampled_from(Start), st.lists(st.integers(0, 300)))
def test_how_the_stream_is_cut_changes_nothing(text, voiced, start, cuts):
    ends = [0, *sorted(cuts), len(text)]
    pieces = [text[at:end] for at, end in pairwise(ends)]
    whole = run([text], voiced, start=start)
    assert run(pieces, voiced, start=start) == whole == run(text, voiced, start=start)


@either
@pytest.mark.parametrize(
    "unit",
    [
        "<",
        "<a b",
        "[",
        '{"name":',
        '{"a":1}',
        "book(",
        " ",
        "<think></think> ",
        "```\n{",
        "【",
        "`",
    ],
)
def test_the_work_grows_in_line_with_the_text(voiced, unit):
    def steps(count):
        taken = []
        sys.setprofile(lambda *_: taken.append(None))
        try:
            run(unit * count, voiced)
        finally:
            sys.setprofile(None)
        return len(taken)

    assert steps(1_200) < 2.5 * steps(600)
