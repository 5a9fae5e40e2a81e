"""The files of a work folder: their keys, their format and their integrity."""
