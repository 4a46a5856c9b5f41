"""The remote procedures of the log page."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from ctlog.utils.hashing import hash_bytes
from ctlog.viewer.api.log_repository import LogRepository
from ctlog.viewer.api.serialization import Handlers, JsonObject


def create_log_handlers(repository: LogRepository, is_editable: bool = False) -> Handlers:
    """Return the procedures by name.

    Those that query one log take its key first: the name and version that `get_log` returned.
    """

    def list_logs(known_digest: str | None) -> JsonObject | None:
        versions = repository.list_versions()
        digest = hash_bytes(ascii(versions).encode())
        if digest == known_digest:
            return None
        return {
            "names": [*versions],
            "versions": [*versions.values()],
            "digest": digest,
            "is_batch": repository.is_batch,
        }

    def get_log(name: str) -> JsonObject:
        version, service = repository.open_log(name)
        return service.get_overview() | {"key": [name, version], "is_editable": is_editable}

    def bind_service_method(attribute_path: str) -> Callable[..., Any]:
        get_method = attrgetter(attribute_path)
        return lambda key, *args: get_method(repository.open_log(*key)[1])(*args)

    return {
        "list_logs": list_logs,
        "get_list_item": repository.get_list_item,
        "get_preview": repository.get_preview,
        "get_log": get_log,
        "get_meshes": bind_service_method("get_meshes"),
        "get_section": bind_service_method("get_section"),
        "get_longitudinal_section": bind_service_method("get_longitudinal_section"),
        "get_saw_face": bind_service_method("get_saw_face"),
        "get_sawing_overview": bind_service_method("plans.get_overview"),
        "get_plan": bind_service_method("plans.get_plan"),
        "get_board_faces": bind_service_method("plans.get_board_faces"),
    }
