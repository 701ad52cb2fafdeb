"""Annotation of conversations, turn by turn: a call belongs before a reply if its result explains it."""
