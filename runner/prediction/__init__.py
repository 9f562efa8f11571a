"""Predicts a program on another GPU from its measured timeline (docs/prediction.md)."""
