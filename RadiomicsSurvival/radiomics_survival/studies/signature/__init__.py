"""Leijenaar's signature study."""
