"""DICOM: `reader` combines the parsing, grouping, sorting and decoding in the other modules."""
