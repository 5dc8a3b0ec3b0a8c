"""The default hyperpriors."""
