"""Finding a model's files, and putting them in the cache whole or not at all."""

import hashlib
import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from stayline.protocol.errors import ProviderError
from stayline.providers._shared.adapter import Download
from stayline.providers._vendors.local.hub import Repository
from stayline.providers._vendors.local.runtimes import require

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(\w[^/]*(?:/\w[^/]*)*))?")


@dataclass(frozen=True, slots=True)
class Choice:
    """The files that make up a model. If it is ready-made, a runtime is given the first."""

    files: Sequence[str]
    ready_made: bool


class Format(ABC):
    """How one runtime's models are recognised."""

    modules: tuple[str, ...]
    subfolders: tuple[str, ...] = ()
    """Where else to look in a folder on disk, which may be a copy of a repository."""
    short_names = ""
    """A sentence on any other way to name such a model."""

    @abstractmethod
    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        """Picks from a folder's or a repository's files. `named` is one that the user named."""

    def alternatives(self, files: Sequence[str]) -> str:
        """What to tell a user who named a file that is not among a repository's."""
        return "Check the name."

    def check(self, name: str, folder: Path) -> None:
        """Refuses what `convert` cannot handle, before any weights are downloaded."""
        raise ProviderError(f"'{name}' is not ready-made, and cannot be converted.")

    def convert(self, source: Path, target: Path) -> None:
        """Writes a ready-made model into the target folder."""
        raise ProviderError(f"{source} cannot be converted.")


def cache_folder() -> Path:
    if chosen := os.environ.get("STAYLINE_MODELS"):
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("stayline", appauthor=False) / "models"


def only_one(name: str, files: Sequence[str]) -> str:
    if len(files) > 1:
        raise ProviderError(f"'{name}' holds several models. Name one, as in '{name}/{files[0]}'.")
    return files[0]


@dataclass(frozen=True, slots=True)
class _Source:
    """Where a model comes from, and its place in the cache if it needs one."""

    origin: Path | str  # A folder, or a repository's name.
    named: str | None
    entry: Path | None


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """A model as the user named it: a path, `owner/repo` or `owner/repo/file`. Methods block."""

    name: str
    format: Format
    cache: Path

    def path(self) -> Path:
        """The file to load. Never uses the network."""
        source = self._source()
        if source.entry is None:
            assert isinstance(source.origin, Path)
            return source.origin / self._choose_in(source.origin, source.named).files[0]
        if not source.entry.is_dir():
            state = "converted" if isinstance(source.origin, Path) else "downloaded"
            raise ProviderError(f"'{self.name}' is not {state} yet. Run `stayline download`.")
        try:
            return source.entry / self._choose_in(source.entry, None).files[0]
        except ProviderError:
            raise ProviderError(
                f"Files are missing from {source.entry}. Delete it and run `stayline download`."
            ) from None

    def missing(self) -> Download | None:
        source = self._source()
        if source.entry is None or source.entry.is_dir():
            return None
        if isinstance(source.origin, Path):
            return Download(self.name, 0)
        try:
            repository, choice = self._look_up(source.origin, source.named)
            sizes = [repository.size_of(file) for file in choice.files]
        except ProviderError:  # `fetch` meets the same trouble, and reports it.
            return Download(self.name, None)
        return Download(self.name, _total(sizes))

    def fetch(self) -> None:
        source = self._source()
        if source.entry is None or source.entry.is_dir():
            return
        try:
            with self._locked(source.entry):
                if not source.entry.is_dir():
                    self._build(source, source.entry)
        except OSError as error:
            raise ProviderError(
                f"Cannot store '{self.name}' in {self.cache}: {error}. "
                "Set STAYLINE_MODELS to a folder that is writable and has room."
            ) from error

    def _source(self) -> _Source:
        require(*self.format.modules, "huggingface_hub")
        # Unlike Path's, these two do not raise for an unknown ~user or an overlong name.
        path = Path(os.path.expanduser(self.name)).absolute()  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110
            folder, named = (path, None) if path.is_dir() else (path.parent, path.name)
            choice = self._choose_in(folder, named)
            if choice.ready_made:
                return _Source(folder, named, None)
            # Changed weights get a new entry, so they are converted again.
            stats = [(folder / file).stat() for file in choice.files]
            version = repr([folder.resolve(), [(s.st_size, s.st_mtime_ns) for s in stats]])
            return _Source(folder, named, self._entry(folder.name, version))
        if match := _HUB_NAME.fullmatch(self.name):
            return _Source(match[1], match[2], self._entry(self.name, self.name))
        raise ProviderError(
            f"There is no file or folder at {path}, and '{self.name}' is not a name on the "
            f"model hub, which looks like 'owner/repo'. {self.format.short_names}".rstrip()
        )

    def _entry(self, label: str, version: str) -> Path:
        digest = hashlib.sha256(f"{self.format.modules[0]} {version}".encode()).hexdigest()[:10]
        return self.cache / f"{re.sub(r'[^A-Za-z0-9._]+', '-', label)[:120]}-{digest}"

    def _choose_in(self, folder: Path, named: str | None) -> Choice:
        try:
            below = [file for name in self.format.subfolders for file in folder.glob(f"{name}/*")]
            found = [file for file in (*folder.iterdir(), *below) if file.is_file()]
            files = sorted(file.relative_to(folder).as_posix() for file in found)
        except OSError as error:
            raise ProviderError(f"Cannot read {folder}: {error.strerror}.") from None
        return self.format.choose(self.name, files, named)

    def _look_up(self, name: str, named: str | None) -> tuple[Repository, Choice]:
        repository = Repository.look_up(name)
        if named and named not in repository.sizes:
            fix = self.format.alternatives(sorted(repository.sizes))
            raise ProviderError(f"'{name}' on the model hub has no file '{named}'. {fix}")
        return repository, self.format.choose(self.name, sorted(repository.sizes), named)

    @contextmanager
    def _locked(self, entry: Path) -> Iterator[None]:
        self.cache.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{entry}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another download of {self.name}", file=sys.stderr)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _build(self, source: _Source, entry: Path) -> None:
        # Whole downloads outlive an interruption, to be used next time. Nothing else does.
        partial = Path(f"{entry}.partial")
        downloads, built = partial / "downloads", partial / "built"
        shutil.rmtree(built, ignore_errors=True)
        for torn in partial.rglob("*.incomplete"):
            torn.unlink()
        if isinstance(source.origin, Path):
            self.format.check(self.name, source.origin)
            self._convert(source.origin, built)
        else:
            self._download(source.origin, source.named, downloads, built)
        for file in built.iterdir():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        built.rename(entry)
        shutil.rmtree(partial)

    def _download(self, name: str, named: str | None, downloads: Path, built: Path) -> None:
        repository, choice = self._look_up(name, named)
        downloads /= repository.commit
        weights = [file for file in choice.files if file.endswith(".safetensors")]
        for file in choice.files:
            if file not in weights:
                repository.download(file, downloads)
        if choice.ready_made:
            built.mkdir()
            for file in choice.files:
                (downloads / file).rename(built / Path(file).name)
            return
        self.format.check(self.name, downloads)
        for file in weights:
            repository.download(file, downloads)
        self._convert(downloads, built)

    def _convert(self, source: Path, built: Path) -> None:
        print(f"Converting {self.name}", file=sys.stderr)
        built.mkdir(parents=True)
        try:
            self.format.convert(source, built)
        except (KeyError, TypeError, ValueError) as error:
            shutil.rmtree(built.parent)
            raise ProviderError(
                f"Cannot convert '{self.name}': its files are damaged or unusual ({error!r})."
            ) from error


def missing_of(*models: ModelFiles) -> Download | None:
    """What is missing of several models, as one download."""
    downloads = [download for model in dict.fromkeys(models) if (download := model.missing())]
    sizes = [download.size_bytes for download in downloads]
    name = " and ".join(download.name for download in downloads)
    return Download(name, _total(sizes)) if downloads else None


def _total(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else sum(filter(None, sizes))
