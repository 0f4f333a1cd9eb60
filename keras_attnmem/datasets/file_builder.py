"""A data set whose files come from a local folder, or else from their publisher."""

import logging
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple

import tensorflow_datasets as tfds

from keras_attnmem.data.lines import MAX_FILE_BYTES
from keras_attnmem.datasets.checksums import published, sha256
from keras_attnmem.errors import InputError, reason

_ADVICE = (
    "Fetch that file, put it in a folder, and name the folder with --dataset-dir (in Python "
    "`directory`, or for tensorflow-datasets `manual_dir`)."
)


class Source(NamedTuple):
    """A file at `url`, or the member of the tar archive there whose path ends in `pattern`."""

    url: str
    pattern: str = ""


class FileBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A subclass says which files each split has, and reads them. Examples keep their order."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Optional: files found in manual_dir, as downloaded or unpacked, are not downloaded."
    )
    URL: ClassVar[str]
    HOMEPAGE: ClassVar[str]
    CITATION: ClassVar[str]
    LICENSE: ClassVar[str]
    FIELDS: ClassVar[tuple[str, ...]]

    def _sources(self) -> dict[str, list[Source]]:
        """The files of each split."""
        raise NotImplementedError

    def _read(self, *paths: Path) -> Iterable[dict[str, Any]]:
        """The examples in one split's files."""
        raise NotImplementedError

    def _features(self) -> tuple[Any, tuple[str, str] | None]:
        """The features, and the supervised keys if there are any."""
        texts = {name: tfds.features.Text() for name in self.FIELDS}
        return tfds.features.FeaturesDict(texts), None

    def _info(self) -> Any:
        features, keys = self._features()
        return tfds.core.DatasetInfo(
            builder=self,
            description=(self.__doc__ or "").partition("\n\n")[0],
            features=features,
            supervised_keys=keys,
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
            license=self.LICENSE,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        self._doubted: set[str] = set()
        return {
            split: self._generate_examples(dl_manager, sources)
            for split, sources in self._sources().items()
        }

    def _generate_examples(self, manager: Any, sources: list[Source]) -> Iterator[tuple[int, Any]]:
        downloads: dict[str, Path] = {}
        with tempfile.TemporaryDirectory() as scratch:
            paths = (self._fetch(source, manager, Path(scratch), downloads) for source in sources)
            try:
                yield from enumerate(self._read(*paths))
            except InputError as error:
                if not downloads:
                    raise
                for download in downloads.values():  # Or the next try would find it again.
                    download.unlink(missing_ok=True)
                    Path(f"{download}.INFO").unlink(missing_ok=True)  # This holds its checksum.
                urls = " and ".join(downloads)
                raise InputError(f"{error} It came from {urls}. {_ADVICE}") from error

    def _fetch(
        self, source: Source, manager: Any, scratch: Path, downloads: dict[str, Path]
    ) -> Path:
        name = PurePosixPath(source.url).name
        if source.pattern and (member := self._find(source.pattern, manager, is_distinct=True)):
            self._verify(member, source.pattern, is_download=False)
            return member
        file = self._find(name, manager, is_distinct=bool(source.pattern))
        is_download = file is None
        if file is None:
            try:
                file = downloads[source.url] = Path(manager.download(source.url)).resolve()
            except (OSError, tfds.download.DownloadError) as error:
                downloads.clear()
                cause = type(error).__name__
                raise InputError(f"Cannot download {source.url} ({cause}). {_ADVICE}") from error
        if not source.pattern:
            # The readers tell a gzip file by its name, which a download does not keep.
            return shutil.copyfile(file, scratch / name) if is_download else file
        has_checksum = self._verify(file, name, is_download)
        member = _unpack(file, source.pattern, scratch)
        has_checksum |= self._verify(member, source.pattern, is_download)
        if is_download and not has_checksum:
            self._doubt(f"No checksum is known for {member.name}, so it is used unchecked.")
        return member

    def _verify(self, file: Path, pattern: str, is_download: bool) -> bool:
        """Refuses a download that is not the published file. A user's own file may differ on
        purpose, so it gets a warning. Returns whether there is a checksum to compare with."""
        if not (expected := published(self.name, pattern)):
            return False
        # An archive is summed as it is, and any other file as its text.
        found = sha256(file, unzip=file.suffix == ".gz" and pattern.endswith(".txt"))
        if found != expected:
            problem = f"is not the published file: its SHA-256 is {found}, not {expected}."
            if is_download:
                raise InputError(f"The download of {pattern} {problem}")
            self._doubt(f"{file.name} {problem} It is used, but results may not be comparable.")
        return True

    def _doubt(self, message: str) -> None:
        """Warns once, though several splits may share a file."""
        if message not in self._doubted:
            self._doubted.add(message)
            logging.getLogger(__name__).warning(message)

    def _find(self, pattern: str, manager: Any, is_distinct: bool) -> Path | None:
        """The local file, plain or gzip. A name such as train.csv could be any corpus's, so of the
        subfolders it counts only in the one named after this data set."""
        try:
            top = Path(manager.manual_dir).resolve()
        except AssertionError:  # That is how an absent folder is reported.
            return None
        own = [top / name for name in (self.name, self.name.replace("_", "-"))]
        folder, plain = next(filter(Path.is_dir, own), top), pattern.removesuffix(".gz")
        search = folder.rglob if is_distinct or folder != top else folder.glob
        for path in sorted(search(f"{Path(plain).name}*")):
            if path.match(plain) or path.match(f"{plain}.gz"):
                logging.getLogger(__name__).warning("Preparing %s from %s.", self.name, path)
                return path
        return None


def _unpack(archive: Path, pattern: str, folder: Path) -> Path:
    """Copies one member. Only the last part of its name is used, so it stays in `folder`."""
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = PurePosixPath(member.name)
                if member.isfile() and name.match(pattern):
                    if member.size > MAX_FILE_BYTES:
                        raise InputError(f"{name} in {archive} is over {MAX_FILE_BYTES:,} bytes.")
                    members.makefile(member, str(folder / name.name))
                    return folder / name.name
    except (OSError, EOFError, tarfile.TarError) as error:
        raise InputError(f"Cannot unpack {archive}: {reason(error)}.") from error
    raise InputError(f"{archive} holds no {pattern}.")
