"""AgentBay's control actions, tool calls and socket, translated to the engine."""

from stayline.server.dialects.agentbay import bindings  # noqa: F401  It registers its actions.
from stayline.server.dialects.agentbay.routes import router
from stayline.server.dialects.agentbay.session_socket import SOCKET_PATH, SessionSocket

__all__ = ["SOCKET_PATH", "SessionSocket", "router"]
