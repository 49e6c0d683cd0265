"""From a provider's spec to the provider: who may name what, and whose key goes where."""

import hashlib
import os
import re
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from stayline.config.settings import Config, VendorSettings
from stayline.net.outbound import Outbound
from stayline.net.urls import address, is_under
from stayline.protocol.base import dotted, explain
from stayline.protocol.errors import Forbidden, InvalidRequest, ProviderError
from stayline.protocol.specs import ROLES, AgentSpec, ProviderSpec, Role
from stayline.protocol.views import StageInfo
from stayline.providers._interfaces.stages import Provider
from stayline.providers._model_process.proxy import ModelProcess
from stayline.providers._registry.custom import make_custom
from stayline.providers._registry.health import Health, HealthRecord
from stayline.providers._registry.validation import mistakes
from stayline.providers._registry.vendors import adapter_for, vendors, why_left_out
from stayline.providers._shared.adapter import Endpoint


class _Outdated(ProviderError):
    """A stored session holds an option that was accepted when it began, and is refused now."""


@dataclass(frozen=True, slots=True)
class ProviderEntry:
    provider: Provider
    info: StageInfo
    timeout: float
    health: Health
    hosted: bool


class Catalog:
    def __init__(self, config: Config, outbound: Outbound, *, local_stands_in: bool) -> None:
        self._config, self._outbound, self._local_stands_in = config, outbound, local_stands_in
        self._vendors, self._health = vendors(), HealthRecord()
        self.model_process = ModelProcess.of_supervisor()

    def without_stand_ins(self) -> "Catalog":
        """For a phone call, which reaches even a server on loopback from anywhere."""
        strict = copy(self)
        strict._local_stands_in = False
        return strict

    def offering(self, config: Config) -> "Catalog":
        """For a client who may pick only from the agents of this configuration."""
        narrow = copy(self)
        narrow._config = config
        return narrow

    def check(self, agent: AgentSpec, *, by_operator: bool) -> None:
        """Refuses what is misspelt, and what only the operator may name."""
        if not by_operator:
            if agent.app or any(t.executor == "worker" and not t.http for t in agent.tools):
                raise Forbidden("Python tools are loaded with --app. Name their agent to use them.")
            for role in ROLES:
                for spec in getattr(agent, role):
                    self._check_offered(role, spec)
        for path, message in mistakes(agent):
            raise InvalidRequest(f"{dotted(path)}: {message}")

    def choose(self, agent: AgentSpec) -> dict[Role, list[ProviderEntry]]:
        """A new provider for each entry of each stage. None is open yet. Stand-ins come last."""
        stages = agent.stages()
        keyless = [spec for spec in stages.get("model", ()) if self._lacks_key(spec)]
        usable = [spec for spec in stages.pop("model", ()) if spec not in keyless]
        if keyless and not (self._local_stands_in and (usable or stages)):
            cascade = agent.model_copy(update={role: [] for role in ROLES}).stages()
            return {role: [self._stand_in(role, keyless[0], agent.language)] for role in cascade}
        return {
            role: self._choose_each(role, sorted(specs, key=self._lacks_key), agent.language)
            for role, specs in ({"model": usable, **stages} if usable else stages).items()
        }

    def _check_offered(self, role: Role, spec: ProviderSpec) -> None:
        offered = [s for agent in self._config.agents.values() for s in getattr(agent, role)]
        if spec in offered:
            return
        if ":" in spec.provider:
            raise Forbidden(
                f"{role}: a provider class can be named only in the config file, or by Python "
                "code that the server loads."
            )
        if spec.base_url and spec.provider in self._vendors and not self._is_vendors_own(spec):
            self._outbound.check(spec.base_url)
        if adapter := adapter_for(role, spec.provider):
            fields = self._vendors[spec.provider].stages[role].options.model_fields
            for name in adapter.operator_only & spec.options.keys():
                allowed = [s.options.get(name) for s in offered if s.provider == spec.provider]
                if spec.options[name] not in (fields[name].default, *allowed):
                    raise Forbidden(
                        f"{role}.{name}: the {spec.provider} provider takes only a value that an "
                        "agent in the server's config file uses."
                    )

    def _is_vendors_own(self, spec: ProviderSpec) -> bool:
        assert spec.base_url
        own = self._vendors[spec.provider].base_url
        at_home = is_under(spec.base_url, self._home(spec.provider))
        return at_home or (bool(own) and address(spec.base_url) == address(own))

    def _settings(self, vendor: str) -> VendorSettings:
        return self._config.vendors.get(vendor) or VendorSettings()

    def _home(self, vendor: str) -> str:
        return self._settings(vendor).base_url or self._vendors[vendor].base_url

    def _key(self, spec: ProviderSpec) -> str | None:
        """The operator's key goes only to the address that the operator has for the vendor.

        It is not sent beside headers that someone else chose, which might redirect it.
        """
        variable, home = self._vendors[spec.provider].key_variable, self._home(spec.provider)
        if spec.api_key:
            return spec.api_key.get_secret_value()
        if spec.headers or not is_under(self._url(spec), home):
            return None
        configured = self._settings(spec.provider).api_key
        return configured.get_secret_value() if configured else os.getenv(variable) or None

    def _lacks_key(self, spec: ProviderSpec) -> bool:
        """A vendor's own service needs a key. Another server at another address may not."""
        vendor = self._vendors.get(spec.provider)
        if not vendor or not vendor.key_variable or self._key(spec) or spec.headers:
            return False
        return address(self._url(spec)) == address(vendor.base_url)

    def _url(self, spec: ProviderSpec) -> str:
        """Where the operator has moved a vendor, a spec that names the vendor's own URL follows."""
        own, home = self._vendors[spec.provider].base_url, self._home(spec.provider)
        if not (url := spec.base_url):
            return home
        if not (spec.api_key or spec.headers):  # Then not even the path is the client's to choose.
            return home if self._is_vendors_own(spec) else url
        names_a_version = home == own and re.search(r"/v\d\w*/*$", url)
        return home if is_under(url, own) and not names_a_version else url

    def _choose_each(
        self, role: Role, specs: list[ProviderSpec], language: str
    ) -> list[ProviderEntry]:
        """One that its vendor would refuse is left out, if there is another to fall back on."""
        entries = []
        for spec in specs:
            try:
                entries.append(self._choose(role, spec, language))
            except _Outdated:
                if spec is specs[-1] and not entries:
                    raise
        return entries

    def _choose(self, role: Role, spec: ProviderSpec, language: str) -> ProviderEntry:
        if ":" in spec.provider:
            return self._entry(role, spec, make_custom(role, spec))
        if self._lacks_key(spec) and (self._local_stands_in or adapter_for(role, spec.provider)):
            return self._stand_in(role, spec, language)
        if not (adapter := adapter_for(role, spec.provider)):
            lack = f"this release has no adapter for {spec.provider}. Choose another."
            raise ProviderError(f"{role}: {why_left_out(spec.provider) or lack}", role)
        headers = {name: value.get_secret_value() for name, value in spec.headers.items()}
        url, key = self._url(spec), self._key(spec)
        learnt = _learnt(_identity(role, spec, url, key))
        endpoint = Endpoint(self._outbound, url, key, spec.extra, headers, learnt)
        try:
            options = self._vendors[spec.provider].stages[role].options.model_validate(spec.options)
        except ValidationError as error:
            raise _Outdated(f"{role}: {spec.provider}: {explain(error)}", role) from None
        provider = adapter(options, endpoint, language)
        if self.model_process and spec.provider == "local":
            provider = self.model_process.proxy(provider)
        entry = self._entry(role, spec, provider)
        entry.health.learnt = learnt  # The engine reads what the adapter learns, and adds to it.
        return entry

    def _stand_in(self, role: Role, spec: ProviderSpec, language: str) -> ProviderEntry:
        if not self._local_stands_in:
            variable = self._vendors[spec.provider].key_variable
            raise ProviderError(
                f"{role}: there is no key for {spec.provider}. Give the provider an api_key, or "
                f"set {variable} or [vendors.{spec.provider}] api_key on the server.",
                role,
            )
        local = self._choose(role, ProviderSpec(provider="local"), language)
        info = local.info.model_copy(update={"stands_in_for": spec.provider})
        return replace(local, info=info)

    def _entry(self, role: Role, spec: ProviderSpec, provider: Provider) -> ProviderEntry:
        custom = ":" in spec.provider
        name = type(provider).__name__ if custom else spec.provider
        info = StageInfo(role=role, provider=name, model=provider.model)
        hosted = not custom and bool(self._vendors[spec.provider].base_url)
        health = self._health.of(_identity(role, spec))
        return ProviderEntry(provider, info, spec.timeout or provider.timeout, health, hosted)


def _identity(role: Role, spec: ProviderSpec, *more: str | None) -> bytes:
    return hashlib.sha256(f"{role}{spec.model_dump_json(context='reveal')}{more}".encode()).digest()


@lru_cache(maxsize=4_096)
def _learnt(identity: bytes) -> dict[str, Any]:
    """It belongs to the process, since an embedded engine ends with its last session."""
    return {}
