"""The sampler of the default hyperprior for arms: chains over hidden units, on all the rows."""
