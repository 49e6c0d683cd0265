import subprocess
import sys

from stayline import Agent, Stayline

FIRST = """
import sys
from stayline import Agent, Stayline
agent = Agent(Stayline(data=sys.argv[1]), llm="stayline.testing:ScriptedThink", text_only=True)
session = agent.create_session()
session.start()
session.think("My code is 4172").wait()
session.pause()
print(session.id)
"""


def test_a_paused_embedded_session_goes_on_in_a_new_process(tmp_path):
    session_id = subprocess.check_output([sys.executable, "-c", FIRST, tmp_path], text=True).strip()
    client = Stayline(data=tmp_path)
    with client.sessions.attach(session_id, Agent(client)) as session:
        assert session.status == "paused"
        session.resume()
        assert session.think("Again").wait().text == "You said: Again"
        assert session.get_history()[0].content == "My code is 4172"
