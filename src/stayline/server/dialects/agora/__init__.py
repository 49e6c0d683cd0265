"""Agora's Conversational AI REST API, version 2."""

from fastapi import FastAPI

from stayline.server.dialects.agora import errors, routes

PREFIXES = ("/api/conversational-ai-agent", "/cn/api/conversational-ai-agent")


def mount(app: FastAPI) -> None:
    """Call after the guard is added, so that its refusals are translated too."""
    api = FastAPI(openapi_url=None, redirect_slashes=False)
    api.state.engine = app.state.engine
    api.include_router(routes.router)
    api.include_router(routes.telephony)
    errors.answer_in(api)
    for prefix in PREFIXES:
        app.mount(prefix, api)
    app.add_middleware(errors.GuardRefusals, prefixes=PREFIXES)
