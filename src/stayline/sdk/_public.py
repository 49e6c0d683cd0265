"""What `stayline` exports."""

from stayline.protocol.errors import (
    Forbidden,
    InvalidRequest,
    NotFound,
    ProviderError,
    StaylineError,
    Unauthorized,
    Unavailable,
    WrongState,
)
from stayline.protocol.specs import AudioFormat, HttpCall, McpServer, ToolSpec, TurnSettings
from stayline.protocol.views import Message, SessionInfo, SessionSummary, Turn
from stayline.sdk._agent import Agent
from stayline.sdk._client import Stayline
from stayline.sdk._hooks import HookProvider, HookRegistry
from stayline.sdk._results import AsyncReplyHandle, Reply, SessionList, TurnPage
from stayline.sdk._session import AsyncAgentSession
from stayline.sdk._sync import AgentSession, ReplyHandle
from stayline.sdk._vendors import (
    Anthropic,
    CartesiaTTS,
    DeepgramSTT,
    DeepgramTTS,
    ElevenLabsTTS,
    Gemini,
    GeminiLive,
    Groq,
    LocalLLM,
    LocalSTT,
    LocalTTS,
    OpenAI,
    OpenAIRealtime,
    OpenAISTT,
    OpenAITTS,
)
from stayline.tools.function import Tool, ToolContext, tool

__all__ = [
    "Agent",
    "AgentSession",
    "Anthropic",
    "AsyncAgentSession",
    "AsyncReplyHandle",
    "AudioFormat",
    "CartesiaTTS",
    "DeepgramSTT",
    "DeepgramTTS",
    "ElevenLabsTTS",
    "Forbidden",
    "Gemini",
    "GeminiLive",
    "Groq",
    "HookProvider",
    "HookRegistry",
    "HttpCall",
    "InvalidRequest",
    "LocalLLM",
    "LocalSTT",
    "LocalTTS",
    "McpServer",
    "Message",
    "NotFound",
    "OpenAI",
    "OpenAIRealtime",
    "OpenAISTT",
    "OpenAITTS",
    "ProviderError",
    "Reply",
    "ReplyHandle",
    "SessionInfo",
    "SessionList",
    "SessionSummary",
    "Stayline",
    "StaylineError",
    "Tool",
    "ToolContext",
    "ToolSpec",
    "Turn",
    "TurnPage",
    "TurnSettings",
    "Unauthorized",
    "Unavailable",
    "WrongState",
    "tool",
]
