"""The constrained values that specs are made of."""

from typing import Annotated

from pydantic import Field, PlainSerializer, SecretStr, SerializationInfo, StringConstraints

Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Labels = Annotated[dict[Name, Name], Field(max_length=64)]
Language = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*$")]
Port = Annotated[int, Field(ge=1, le=65_535)]
Seconds = Annotated[float, Field(gt=0, le=30 * 86_400)]
SecondsOrOff = Annotated[float, Field(ge=0, le=30 * 86_400)]


def _masked(secret: SecretStr, info: SerializationInfo) -> str:
    return secret.get_secret_value() if info.context == "reveal" else str(secret)


Secret = Annotated[SecretStr, PlainSerializer(_masked, when_used="json")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,128}$", to_lower=True)]
Secrets = Annotated[dict[HeaderName, Secret], Field(max_length=32)]
