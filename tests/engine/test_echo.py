import asyncio

from stayline.testing import ScriptedListen


async def test_the_whole_list_of_key_terms_from_any_recogniser_is_no_turn(rig):
    listen = ScriptedListen(["Cancel appointment, refill, billing.", "Cancel appointment."])
    await rig.start(listen=listen, keyterms=["cancel appointment", "refill", "billing"])
    async with rig.caller() as caller:
        for _ in range(2):
            await caller.say()
            await asyncio.sleep(5)
    assert [text for role, text in await rig.history() if role == "user"] == ["Cancel appointment."]
