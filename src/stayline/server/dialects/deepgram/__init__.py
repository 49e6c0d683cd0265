"""Deepgram's Voice Agent API, version 1."""

from stayline.server.dialects.deepgram.agent_socket import AgentSocket
from stayline.server.dialects.deepgram.routes import router

__all__ = ["SOCKET_PATH", "AgentSocket", "router"]

SOCKET_PATH = "/v1/agent/converse"
