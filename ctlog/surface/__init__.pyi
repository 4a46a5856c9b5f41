from .boards.board import Board, BoardDefect, Piece
from .boards.inspector import BoardInspector
from .boards.store import BoardStore, StoredBoard
from .classification.prediction import Prediction
from .common.image_io import PhotoError
from .defects.classifier import DefectClassifier
from .species.model import SpeciesModel

__all__ = [
    "Board",
    "BoardDefect",
    "BoardInspector",
    "BoardStore",
    "DefectClassifier",
    "PhotoError",
    "Piece",
    "Prediction",
    "SpeciesModel",
    "StoredBoard",
]
