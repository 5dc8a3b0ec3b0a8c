"""The CMDE paper's experiments with corrected protocols, and one whose effect depends on images."""
