"""The names of the files in a result directory."""

import os

type PathLike = str | os.PathLike[str]

LABELS_FILE = "labels.seg.nrrd"
SCAN_FILE = "scan.nrrd"
METADATA_FILE = "evidence.npz"
SUMMARY_FILE = "log.json"
DEFECTS_FILE = "defects.csv"
MESH_FILE = "mesh.glb"
PREVIEW_FILE = "preview.png"
GEOMETRY_FILE = "geometry.json"
DERIVED_FILES = (SUMMARY_FILE, DEFECTS_FILE, MESH_FILE, PREVIEW_FILE, GEOMETRY_FILE)
RESULT_FILES = (LABELS_FILE, SCAN_FILE, METADATA_FILE, *DERIVED_FILES)

CORRECTIONS_FILE = "corrections.npz"
APPROVED_FILE = "approved.txt"

PLAN_FILE = "plan.json"
BOARDS_FILE = "boards.csv"
CUTS_FILE = "cuts.csv"
DRAWING_FILE = "plan.png"
PLAN_FILES = (PLAN_FILE, BOARDS_FILE, CUTS_FILE, DRAWING_FILE)

BATCH_STATE_DIRECTORY = ".batch"  # a sibling of a batch's result directories
