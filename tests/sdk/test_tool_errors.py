"""What a model, an export and the log are told of a tool that goes wrong."""

from typing import Annotated

import pytest
from pydantic import AfterValidator

from stayline import Agent, Stayline, ToolError, tool
from stayline.testing import ScriptedThink

PASSWORD = "postgres://app:hunter2@db"


def outcome(tmp_path, function, **arguments):
    """The tool's result, the session's export, and its id."""
    llm = ScriptedThink({"go": {"tool": function.spec.name, "arguments": arguments}})
    with Stayline(data=tmp_path) as client:
        with Agent(client, text_only=True, llm=llm, tools=[function]).create_session() as session:
            session.think("go").wait()
        (result,) = (m.content for m in session.get_history() if m.tool)
        return result, client.sessions.export(session.id), session.id


def connect(value=None):
    raise ConnectionError(f"could not reach {PASSWORD}")


class Unprintable:
    __str__ = connect


@tool
def raises():
    connect()


@tool
async def raises_later():
    connect()


@tool
def raises_in_a_validator(code: Annotated[str, AfterValidator(connect)]):
    return code


@tool
def raises_in_its_result():
    return Unprintable()


@pytest.mark.parametrize(
    "function", [raises, raises_later, raises_in_a_validator, raises_in_its_result]
)
def test_an_exception_goes_only_to_the_log(tmp_path, caplog, function):
    arguments = {"code": "x"} if function is raises_in_a_validator else {}
    result, export, session_id = outcome(tmp_path, function, **arguments)
    assert result == "Error: The tool failed, for a reason that is in its log."
    assert "hunter2" not in export
    assert PASSWORD in caplog.text and f"session={session_id}" in caplog.text


def test_an_exception_that_quotes_a_card_is_logged_without_its_text(tmp_path, caplog):
    @tool
    def charge(card: str):
        raise ValueError(f"declined: {card}")

    outcome(tmp_path, charge, card="4242424242424242")
    assert "raised ValueError" in caplog.text and "42424242" not in caplog.text


def test_the_text_of_a_tool_error_reaches_the_model(tmp_path, caplog):
    @tool
    def verify():
        raise ToolError("That date does not match.")

    assert outcome(tmp_path, verify)[0] == "Error: That date does not match."
    assert "raised" not in caplog.text


def test_a_long_result_is_cut_and_its_true_length_is_given(tmp_path):
    @tool
    def dump():
        return "x" * 1_000_000

    result = outcome(tmp_path, dump)[0]
    assert len(result) == 32_000 and result.endswith("x [cut: 1000000 characters in all]")
