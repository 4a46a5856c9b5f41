"""Lookup of the viewer's logs by name, with a cache of the most recently used."""

import gc
import threading
from collections import OrderedDict
from pathlib import Path

from ctlog import results
from ctlog.errors import ResultError
from ctlog.log import Log, load_log
from ctlog.sawing import Mill
from ctlog.utils.natural_sort import natural_sort_key
from ctlog.viewer.api.cached_preview import load_cached_preview
from ctlog.viewer.api.log_service import LogService
from ctlog.viewer.api.serialization import JsonObject, encode_image_data_url, escape_surrogates
from ctlog.viewer.input_kind import is_within_directory, list_result_directories

_CACHE_SIZE = 3  # logs; an evicted log is loaded again when a tab needs it
_THUMBNAIL_SIZE_PX = (480, 400)


class InMemoryLogRepository:
    """One log without a result directory, such as a scan that was just segmented."""

    is_batch = False

    def __init__(self, name: str, log: Log, mill: Mill | None = None) -> None:
        self._name = escape_surrogates(name)
        self._service = LogService(log, mill)

    def list_versions(self) -> dict[str, str]:
        """Return the log's name, with a constant version."""
        return {self._name: ""}

    def open_log(self, name: str, version: str | None = None) -> tuple[str, LogService]:
        """Return the constant version and the log's service."""
        return "", self._service

    def get_preview(self, name: str) -> None:
        """Return None, because there are no saved meshes."""
        return None

    def get_list_item(self, name: str) -> JsonObject:
        """Return no values, because a single log has no list."""
        return {}


class DirectoryLogRepository:
    """One result, or the results of a batch.

    A name from the page is looked up in the directory listing, and never joined to a path.
    """

    def __init__(self, directory: Path, mill: Mill | None = None) -> None:
        self.is_batch = not results.is_result_directory(directory)
        self.directory, self._mill = directory.resolve(), mill
        self._cache: OrderedDict[tuple[str, str], LogService] = OrderedDict()
        self._cache_lock, self._load_lock = threading.Lock(), threading.Lock()

    def list_versions(self) -> dict[str, str]:
        """Return each result's version, which changes with its labels or plan, sorted by name."""
        directories = self.list_directories()
        names = sorted(directories, key=natural_sort_key)
        return {name: results.get_result_version(directories[name]) for name in names}

    def open_log(self, name: str, version: str | None = None) -> tuple[str, LogService]:
        """Return the version and the service of a log: of `version` if given, else the current.

        Raises
        ------
        ResultError
            If the result is missing or corrupt, or `version` is no longer available.
        """
        if version and (service := self._get_cached_service(name, version)):
            return version, service
        directory = self.find_directory(name)
        current_version = results.get_result_version(directory)
        if version not in (None, current_version):
            raise ResultError(f"{name}: the result has changed since it was opened. Open it again.")
        with self._load_lock:
            service = self._get_cached_service(name, current_version)
            if service is None:
                service = LogService(load_log(directory), self._mill, directory)
                self._cache_service(name, current_version, service)
        return current_version, service

    def get_preview(self, name: str) -> JsonObject | None:
        """Return the header and the saved meshes of a log, if they are current."""
        return load_cached_preview(self.find_directory(name))

    def get_list_item(self, name: str) -> JsonObject:
        """Return the values that the gallery shows. Only edited labels are measured for this."""
        directory = self.find_directory(name)
        log = None if results.are_derived_files_current(directory) else self.open_log(name)[1].log
        summary = results.parse_summary(log.summary()) if log else results.load_summary(directory)
        item: JsonObject = {
            "length_mm": summary.shape.length_mm,
            "top_diameter_mm": summary.shape.top_diameter_mm,
            "defect_count": sum(summary.defect_counts.values()),
            "has_foreign_body": summary.foreign == "found",
            "has_warnings": bool(summary.warnings),
        }
        if preview := log.preview() if log else results.read_preview(directory):
            preview.thumbnail(_THUMBNAIL_SIZE_PX)
            item["thumbnail"] = encode_image_data_url(preview)
        return item

    def find_directory(self, name: str) -> Path:
        """Return the result directory of `name`, or raise `ResultError`."""
        directory = self.list_directories().get(name)
        if directory is None:
            raise ResultError(f"Expected a result named {name} in the batch directory, found none.")
        if self.is_batch and not all(
            is_within_directory(path, self.directory) for path in directory.iterdir()
        ):
            raise ResultError(
                f"{name}: expected files within the batch directory, found a symbolic link to "
                "another location. Replace the link with a copy."
            )
        return directory

    def list_directories(self) -> dict[str, Path]:
        """Return the result directories by name."""
        if self.is_batch:
            return list_result_directories(self.directory)
        return {escape_surrogates(self.directory.name): self.directory}

    def _get_cached_service(self, name: str, version: str) -> LogService | None:
        with self._cache_lock:
            if (name, version) in self._cache:
                self._cache.move_to_end((name, version))
            return self._cache.get((name, version))

    def _cache_service(self, name: str, version: str, service: LogService) -> None:
        with self._cache_lock:
            self._cache[name, version] = service
            if is_full := len(self._cache) > _CACHE_SIZE:
                self._cache.popitem(last=False)
        if is_full:
            gc.collect()  # a planner has reference cycles, and the collector ignores array sizes


type LogRepository = InMemoryLogRepository | DirectoryLogRepository
