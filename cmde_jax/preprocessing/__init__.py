"""Input validation, and the encoders that turn each kind of input into a matrix."""
