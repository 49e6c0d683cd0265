"""What each family of models writes around its reasoning, its calls and its sources.

They are those of the models' chat templates, and of the parsers of vLLM and llama.cpp:
https://github.com/vllm-project/vllm/tree/main/vllm/parser
https://github.com/ggml-org/llama.cpp/tree/master/models/templates
Literals are spelled as `lookahead.folded` leaves them.
"""

import re

from stayline.text.output.lookahead import folded

# Elements, by their name without a family's prefix or suffix: <seed:think>, <ifm|think>, <think:x>.
REASONING_ELEMENTS = re.compile(
    r"(?:(?:inner|private|hidden|my|chain.of)[_-])?(?:think(?:ing)?|thoughts?|reasoning)"
    r"(?:[_-](?:fast|faster|process|steps?))?"
    r"|reflection|analysis|scratch_?pad|inner_monologue|internal(?:_\w+)?"
)
CALL_ELEMENTS = re.compile(r"(?:[a-z]+_)?(?:tool|function)_?calls?|tool_(?:use|code)")
RESULT_ELEMENTS = re.compile(r"(?:tool|function)_(?:response|result|output)s?")
NAMED_CALL = re.compile(r"<(?:[\w|]+[:|])?(function|invoke)(?:=| name=)")  # With nothing around it.
UNSEEN_ELEMENTS = ("script", "style")
INLINE_ELEMENTS = "a|abbr|b|cite|co|code|del|em|font|i|ins|kbd|mark|s|small|span|strong|u"

REASONING = {
    "<|channel>": ("<channel|>",),  # Gemma 4
    "[think]": ("[/think]",),  # Mistral
    "[thinking]": ("[/thinking]",),
    "<|thinking|>": ("<|/thinking|>",),
    "◁think▷": ("◁/think▷",),  # Kimi
    "<|open|>think<|sep|>": ("<|close|>think<|sep|>",),  # Kimi K3
    "<|start_thinking|>": ("<|end_thinking|>",),  # Command
    "<|inner_prefix|>": ("<|inner_suffix|>",),  # Apertus
    "<|think|>": ("<|end|>", "<|/think|>"),  # Solar
    "<|begin_of_thought|>": ("<|end_of_thought|>",),  # OpenThinker
    "<|plamo:begin_think:plamo|>": ("<|plamo:end_think:plamo|>",),
    "<|content_thinking|>": ("<|end_message|>",),  # Inkling
}
# These templates can open the reasoning themselves, so that a reply holds only its end.
LONE_CLOSERS = (
    *("</think>", "</seed:think>", "</mm:think>", "</ifm|think>", "</thought>", "<channel|>"),
    *("<|close|>think<|sep|>", "<|end_thinking|>", "<|inner_suffix|>", "[begin final response]"),
)
MODELS_THAT_BEGIN_INSIDE = re.compile(
    r"(?i)deepseek-r1|qwq|think(?:ing|er)?\b|minimax-m2|step-?3|exaone-deep"
)
# Granite 3.2 and Apriel announce it in words, at the start.
ANNOUNCED_REASONING = {
    "here is my thought process:": ("here is my response:", "here's my response:"),
    "here's my thought process:": ("here is my response:", "here's my response:"),
    "here are my reasoning steps:": ("[begin final response]",),
}

# Harmony, as in gpt-oss. A server that removes its tokens leaves "analysis…assistantfinal…".
CHANNEL, CONSTRAIN = "<|channel|>", "<|constrain|>"
MESSAGE_ENDS = ("<|end|>", "<|call|>", "<|return|>", "<|eom|>", "<|eot|>")
BARE_ANALYSIS, BARE_FINAL, BARE_COMMENTARY = "analysis", "assistantfinal", "assistantcommentary"

_LLAMA_ENDS = ("<|eom_id|>", "<|eot_id|>")
CALLS = {
    "<|tool_call>": ("<tool_call|>",),  # Gemma 4
    "<start_function_call>": ("<end_function_call>",),  # FunctionGemma
    "[tool_calls]": (),  # Mistral
    "<|python_tag|>": _LLAMA_ENDS,
    "<|python_start|>": ("<|python_end|>",),  # Llama 4
    "<|tool_call|>": ("<|/tool_call|>",),  # Granite 3, Phi 4
    "<|function_call|>": (),  # GigaChat
    "<|tool_calls_begin|>": ("<|tool_calls_end|>",),  # DeepSeek, Step
    "<|tool_calls_section_begin|>": ("<|tool_calls_section_end|>",),  # Kimi
    "<|tool_call_begin|>": ("<|tool_call_end|>",),
    "<|open|>tools<|sep|>": ("<|close|>tools<|sep|>",),  # Kimi K3
    "<|tool_call_start|>": ("<|tool_call_end|>",),  # LFM2
    "<|start_action|>": ("<|end_action|>",),  # Command
    "<|action_start|>": ("<|action_end|>",),  # InternLM
    "<|tools_prefix|>": ("<|tools_suffix|>",),  # Apertus
    "<|plamo:begin_tool_requests:plamo|>": ("<|plamo:end_tool_requests:plamo|>",),
    "<|content_invoke_tool_json|>": ("<|end_message|>",),  # Inkling
}
CALL_LEADS = ("functools[", "to=functions.")  # Phi 4, and Harmony with its tokens removed.
CALL_FENCES = ("tool_call", "tool_calls", "tool_code", "function_call")
# A fence with no language often holds just what the caller asked for, such as a booking code.
PROSE_FENCES = ("", "text", "txt", "plain", "plaintext", "markdown", "md")

# A role's name follows these. A model that goes on as anyone else is making the conversation up.
TURN_OPENERS = (
    *("<|im_start|>", "<|start|>", "<|begin|>", "<start_of_turn>", "<|turn>"),
    *("<|start_header_id|>", "<|header_start|>", "<|start_of_role|>", "<|role_start|>"),
)
OWN_ROLES = ("assistant", "model")
OTHER_ROLES = ("user", "system", "developer", "tool", "ipython", "functions")
HIDDEN = {
    "<|user|>": (),
    "<|system|>": (),
    "<|observation|>": (),
    "<|user_token|>": (),
    "[inst]": (),
    "<|tool_response>": ("<tool_response|>",),
    "[tool_results]": ("[/tool_results]",),
    "<|tool_outputs_begin|>": ("<|tool_outputs_end|>",),
    "[ref]": ("[/ref]",),  # Mistral's sources
    "\ue200": ("\ue201",),  # OpenAI's
}

BRACKET_TOKENS = (
    *("[think]", "[/think]", "[tool_calls]", "[tool_results]", "[/tool_results]", "[inst]"),
    *("[/inst]", "[ref]", "[/ref]", "[begin final response]", "[end final response]"),
    "[thinking]",
)
OTHER_TOKENS = ("◁think▷", "◁/think▷", "\ue200", "]<]minimax[>[")
CONTROL_TOKEN = re.compile(
    r"""< /? (?: [|｜][^\s<>]+ | [^\s<>]+[|｜] | (?:start|end)_of_\w+ | [be]os | pad | unk
               | seed:[be]os | (?:unused|ctrl|special_|extra_id_)\d+ | 0x[\da-f]{2} ) > | </s>""",
    re.VERBOSE | re.IGNORECASE,
)
WRAPPER = re.compile(  # Its words are for the caller. <co> is how Command cites.
    r"</?(?:answer|response|final|final_answer|assistant|co(?:: [^<>]*)?|cite(?: [^<>]*)?)>",
    re.IGNORECASE,
)

SOURCE_LEADS = ("[cit", "[source", "[doc", "[oaicite", "[web:", ":contentreference[")
SOURCE_MARK = re.compile(
    r"""【(?:[^【】†\n]*†[^【】\n]*|[\d:,\s]+)】 | :contentReference\[oaicite:\d+\]\{index=\d+\}
      | \[(?:(?:cite|citation|oaicite|web|sources?):[^\[\]\n]*|cite_start|(?:doc|source)\ ?\d+)\]
      | \ue200[^\ue200\ue201]*\ue201 | cite(?:turn\d+[a-z]+\d+)+""",
    re.VERBOSE | re.IGNORECASE,
)
FOOTNOTE = re.compile(r"\[\^?\d{1,2}(?:(?:, ?|[-–])\d{1,2})*\]")

_NAMES_A_THING = re.compile(
    r"(?i)(?:\b(?:press|hit|dial|type|enter|say|choose|select|option|key|number|is|are|or|and|to"
    r"|gate|room|seat|row|table|floor|platform|terminal|line|extension|step"
    r"|puls[ae]|marque|oprima|presione|opción|tecla|número|es|son|o|y)|[:=])\s+\Z"
)
_TAG_NAME = re.compile(r"</?([\w:|.-]+)")


def is_element(tag: str) -> bool:
    """Whether a folded tag is XML, as DeepSeek's DSML is, and not a token."""
    is_token = tag[0] != "<" or tag.startswith("<|") or CONTROL_TOKEN.fullmatch(tag)
    return "|dsml|" in tag or not is_token


def element_of(tag: str) -> tuple[list[str], str]:
    """The parts of a tag's name, and the tag that closes it."""
    found = _TAG_NAME.match(folded(tag))
    name = found[1] if found else ""
    return re.split("[:|]", name), f"</{name}>"


def is_footnote(before: str, after: str = "") -> bool:
    """Whether a number in brackets cites a source. Not so in "press [1]", a list or a link.

    One that stands between two words may be a word itself, and a lost number is the worse mistake.
    """
    in_a_line = before.rpartition("\n")[2].strip() and not before.endswith("]")
    among_words = re.search(r"\w \Z", before) and re.match(r" \w", after)
    return bool(in_a_line) and not among_words and not _NAMES_A_THING.search(before)


def is_a_word(tag: str, before: str) -> bool:
    """Whether what looks like a tag is to be read: press <Enter>, List<String>, <ORD-4821>."""
    if re.fullmatch(r"<\w+ (?:and|or) \w+>", tag):  # As in x<y and y>z.
        return True
    if not re.fullmatch(r"<[A-Z][\w-]*>", tag):
        return False
    glued = before[-1:].isalnum() and not tag.isupper()
    return glued or bool(re.search(r"\d\d", tag) or _NAMES_A_THING.search(before))
