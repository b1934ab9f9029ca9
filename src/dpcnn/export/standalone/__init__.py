"""One ONNX file that goes from UTF-8 bytes to answers.

This is a second spelling of `text/` and `inference/`, on whole arrays where those loop. It reads the same tables and
constants, and tests hold each module here to the one that it spells.
"""
