"""Talk through the microphone until Ctrl-C, or play files: python examples/talk.py [FILE...]"""

import asyncio
import json
import sys
from contextlib import suppress

from stayline import Agent
from stayline.io import AudioFile, Console, Microphone, Recorder, Speaker

agent = Agent(greeting="Hello! How can I help?")

if files := sys.argv[1:]:
    run = agent.run(inputs=[AudioFile(*files)], outputs=[Recorder("reply.wav"), Console()])
else:
    run = agent.run(inputs=[Microphone()], outputs=[Speaker(), Console()])
with suppress(KeyboardInterrupt):
    asyncio.run(run)

print(json.dumps(agent.messages, indent=2))
