"""Every vendor that can be named: one for each folder of `_vendors`, and the installed plug-ins."""

import pkgutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from stayline.config.log import log
from stayline.net.urls import address
from stayline.protocol.base import Input, Role
from stayline.protocol.errors import ProviderError
from stayline.protocol.specs import CASCADE, ROLES
from stayline.providers import _vendors
from stayline.providers._interfaces.manifest import Alias, Dialect, Vendor
from stayline.providers._registry.custom import BASES
from stayline.providers._shared.adapter import Adapter

_GROUP = "stayline.vendors"


@dataclass(frozen=True, slots=True)
class PlugIn:
    name: str
    package: str
    outcome: Vendor | str
    """Its manifest, or a sentence that says why it is left out."""


@cache
def built_in() -> Mapping[str, Vendor]:
    return {
        folder.name: pkgutil.resolve_name(f"{_vendors.__name__}.{folder.name}.manifest:VENDOR")
        for folder in pkgutil.iter_modules(_vendors.__path__)
    }


@cache
def plug_ins() -> list[PlugIn]:
    points = sorted(entry_points(group=_GROUP), key=lambda point: point.name)
    claims, found = Counter(point.name for point in points), []
    for point in points:
        package = f"{point.dist.name} {point.dist.version}" if point.dist else point.module
        outcome: Vendor | str
        try:
            outcome = _manifest(point, contested=claims[point.name] > 1)
        except (Exception, SystemExit) as error:
            outcome = (
                f"The vendor '{point.name}' of {package} is left out: {_cause(error)}. "
                "Mend or uninstall that package."
            )
            log.warning(outcome)
        found.append(PlugIn(point.name, package, outcome))
    return found


@cache
def vendors() -> Mapping[str, Vendor]:
    usable = {each.name: each.outcome for each in plug_ins() if isinstance(each.outcome, Vendor)}
    return {**built_in(), **usable}


def why_left_out(name: str) -> str:
    """Empty unless only a plug-in that cannot be used has the name."""
    said = (str(each.outcome) for each in plug_ins() if each.name == name)
    return "" if name in vendors() else " ".join(said)


def known_to(dialect: Dialect, role: Role) -> dict[str, tuple[str, Alias]]:
    """By the dialect's name for a vendor, ours and its alias. A plug-in displaces none of ours."""
    known: dict[str, tuple[str, Alias]] = {}
    for name, vendor in vendors().items():
        if role in vendor.stages and (alias := vendor.stages[role].aliases.get(dialect)):
            known.setdefault(alias.name, (name, alias))
    return known


def adapter_for(role: Role, name: str) -> type[Adapter[Any]] | None:
    stage = vendors()[name].stages.get(role) if name in vendors() else None
    if not stage or not stage.adapter:
        return None
    try:
        adapter: type[Adapter[Any]] = pkgutil.resolve_name(stage.adapter)
        if not (issubclass(adapter, Adapter) and issubclass(adapter, BASES[role])):
            raise _Unusable(f"it must be a subclass of Adapter and of {BASES[role].__name__}")
    except (Exception, SystemExit) as error:
        raise ProviderError(
            f"{role}: {name}'s adapter, {stage.adapter}, cannot be used: {_cause(error)}.", role
        ) from None
    return adapter


class _Unusable(Exception):
    pass


def _cause(error: BaseException) -> str:
    kind = "" if isinstance(error, _Unusable) else f"{type(error).__name__}: "
    return f"{kind}{error}".rstrip(".")


def _manifest(point: EntryPoint, *, contested: bool) -> Vendor:
    """Neither of two that clash is used, or the operator's key might go to the wrong one."""
    if point.name in built_in() or point.name == CASCADE:
        raise _Unusable("Stayline has a provider of that name")
    if contested:
        raise _Unusable("another package has a vendor of that name")
    if ":" in point.name:
        raise _Unusable("a name with a colon stands for a class")
    if not isinstance(vendor := point.load(), Vendor):
        raise _Unusable(f"{point.value} is not a stayline.providers.Vendor")
    for role, stage in vendor.stages.items():
        if role not in ROLES:
            raise _Unusable(f"'{role}' is not one of the stages, {', '.join(ROLES)}")
        if not issubclass(stage.options, Input):
            raise _Unusable(f"its {role} options are not a subclass of stayline.providers.Options")
    if vendor.base_url or vendor.key_variable:
        address(vendor.base_url)
    for day in vendor.shutdowns:
        date.fromisoformat(day)
    return vendor
