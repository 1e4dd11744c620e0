"""Relationships from pedigrees and markers, breeding values, and the accuracy of predictions."""

from lmmbridge.genetics.accuracy import corrected_accuracy
from lmmbridge.genetics.markers import genomic
from lmmbridge.genetics.pedigrees import pedigree

__all__ = ["corrected_accuracy", "genomic", "pedigree"]
