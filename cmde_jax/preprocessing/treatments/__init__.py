"""Reading and encoding of doses, vectors, graphs and molecules."""
