"""A think provider of your own: this one answers from a table."""

from collections.abc import AsyncGenerator

from stayline import Agent
from stayline.providers import Prompt, Think

ANSWERS = {"open": "We open at nine.", "park": "There is parking behind the shop."}


class Faq(Think):
    async def think(self, prompt: Prompt) -> AsyncGenerator[str, None]:
        question = prompt.messages[-1].content.lower()
        known = (answer for word, answer in ANSWERS.items() if word in question)
        yield next(known, "I only know about opening hours and parking.")


with Agent(text_only=True).with_llm(Faq()).create_session() as session:
    print(session.think("When do you open?").wait())
