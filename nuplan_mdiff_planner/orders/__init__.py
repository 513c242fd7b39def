"""Carries out what a passenger has asked for, and says what came of it."""

from .chauffeur import Chauffeur
from .receipt import Receipt, Status, summarise

__all__ = ["Chauffeur", "Receipt", "Status", "summarise"]
