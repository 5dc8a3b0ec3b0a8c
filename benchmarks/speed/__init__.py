"""The speed of the library and of its peers, measured in one run on the same cores."""
