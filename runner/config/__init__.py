"""Typed values from plain data: what options, archs and config groups are built with."""
