"""The shutdowns that OpenAI has announced. A test holds this to the pinned SDK."""

SPEECH_MODELS = {
    *("tts-1", "tts-1-hd"),
    *("gpt-4o-mini-tts", "gpt-4o-mini-tts-2025-03-20", "gpt-4o-mini-tts-2025-12-15"),
}
"""All that `/audio/speech` had."""

SHUTDOWNS = {
    "2024-09-13": "gpt-3.5-turbo-0301 gpt-3.5-turbo-0613 gpt-3.5-turbo-16k",
    "2024-12-06": "gpt-4-vision-preview",
    "2025-06-06": "gpt-4-32k",
    "2025-07-28": "o1-preview",
    "2025-10-10": "gpt-4o-audio-preview-2024-10-01 gpt-4o-realtime-preview-2024-10-01",
    "2025-10-27": "o1-mini",
    "2026-02-12": "codex-mini-latest",
    "2026-02-17": "chatgpt-4o-latest",
    "2026-03-26": "gpt-4-0125-preview gpt-4-0314 gpt-4-turbo-preview",
    "2026-05-07": "gpt-4o-audio-preview gpt-4o-mini-audio-preview gpt-4o-mini-realtime-preview "
    "gpt-4o-realtime-preview",
    "2026-07-23": "gpt-4o-mini-search-preview gpt-4o-search-preview gpt-5-chat-latest "
    "gpt-5.1-chat-latest gpt-5.1-codex gpt-audio-mini-2025-10-06 gpt-realtime-mini-2025-10-06",
    "2026-08-10": "gpt-5.2-chat-latest gpt-5.3-chat-latest",
    "2026-09-28": "gpt-3.5-turbo-1106",
    "2026-10-23": "gpt-3.5-turbo gpt-4 gpt-4-1106-preview gpt-4-turbo gpt-4.1-nano "
    "gpt-4o-2024-05-13 o1 o3-mini o4-mini",
    "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano o3",
    "2027-01-06": " ".join(SPEECH_MODELS),
    "2027-01-14": "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
    "2027-01-20": "gpt-audio-mini gpt-realtime gpt-realtime-mini",
    "2027-02-26": "gpt-4o-mini-transcribe gpt-4o-transcribe gpt-4o-transcribe-diarize whisper-1",
    "2027-04-01": "gpt-5.1 gpt-5.4-nano",
    "2027-06-01": "gpt-realtime-2",
}
