"""The remote procedures of the page of photographed boards."""

import io
from pathlib import Path

from PIL import Image

from ctlog.surface.boards.store import BoardStore
from ctlog.utils.hashing import hash_json
from ctlog.viewer.api.serialization import Handlers, JsonObject, encode_data_url

_PAGE_SIZE = 50


def create_board_handlers(store_path: Path) -> Handlers:
    """Return the procedures by name, for the board store at `store_path`."""
    store = BoardStore(store_path)

    def list_boards(name_filter: str, page_index: int) -> JsonObject:
        records = store.boards(
            name=name_filter, limit=_PAGE_SIZE + 1, offset=page_index * _PAGE_SIZE
        )
        rows = [
            {"id": record.id, "name": record.board.name, "defect_count": len(record.board.defects)}
            for record in records[:_PAGE_SIZE]
        ]
        return {"rows": rows, "has_next_page": len(records) > len(rows), "total_count": len(store)}

    def find_board(name: str) -> int | None:
        """Return the id of the latest board with that complete name, in any letter case."""
        records = store.boards(name=name)
        return max(
            (record.id for record in records if record.board.name.casefold() == name.casefold()),
            default=None,
        )

    def get_board(board_id: int, known_digest: str | None = None) -> JsonObject | None:
        """Return a board, or None if it has not been inspected again since `known_digest`."""
        record = store.get_board(board_id)
        if (digest := hash_json(record.to_dict())) == known_digest:
            return None
        board, jpeg = record.board, store.get_image(board_id)
        with Image.open(io.BytesIO(jpeg), formats=["jpeg"]) as image:
            image_size_px = image.size
        return record.to_dict() | {
            "digest": digest,
            "source": None,  # paths on the server are not disclosed
            "image": encode_data_url(jpeg, "image/jpeg"),
            "image_size_px": image_size_px,
            "cuts_px": [board.to_px(position_mm) for position_mm in board.cuts_mm],
            "pieces_px": [
                (board.to_px(piece.start_mm), board.to_px(piece.end_mm)) for piece in board.pieces
            ],
        }

    return {"list_boards": list_boards, "find_board": find_board, "get_board": get_board}
