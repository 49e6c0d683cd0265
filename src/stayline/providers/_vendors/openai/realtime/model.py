"""Opens connections. Each is a new session at the vendor, which cannot resume an old one."""

from urllib.parse import urlencode

from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.realtime import Profile, Realtime, RealtimeConnection
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.http import Route
from stayline.providers._shared.socket import VendorSocket
from stayline.providers._vendors.openai.manifest import OpenAIRealtimeOptions
from stayline.providers._vendors.openai.realtime import items
from stayline.providers._vendors.openai.realtime.connection import Connection
from stayline.providers._vendors.openai.realtime.session import session_update

_PATH = "/realtime"


class OpenAIRealtimeModel(Adapter[OpenAIRealtimeOptions], Realtime):
    Options = OpenAIRealtimeOptions

    def __init__(self, options: OpenAIRealtimeOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        refuse_reserved(endpoint.extra, {"instructions", "model", "tools", "type"})
        self.model = options.model
        self.profile = Profile(
            trims_context=True,
            connection_s=options.connection_limit,
            seed_characters=options.seed_characters,
        )
        base = endpoint.base_url.rstrip("/").removesuffix(_PATH)
        self._route = Route(endpoint, base + _PATH, {})

    async def connect(self, prompt: Prompt, handle: str | None) -> RealtimeConnection:
        key = self.endpoint.key
        socket = await VendorSocket.dial(
            self.endpoint,
            f"{self._route.url}?{urlencode({'model': self.options.model})}",
            {"authorization": f"Bearer {key}"} if key else {},
        )
        connection = Connection(socket, self.options.connection_limit, prompt.keyterms)
        try:
            update = session_update(self.options, prompt, self.endpoint.extra)
            await connection.open(update, items.seed(prompt.messages))
        except BaseException:
            await connection.close()
            raise
        return connection
