"""The ensembles that the CMDE authors train on ACIC, Twins and Jobs, for both step benchmarks."""

# Each entry has an input count, a batch size and an activation.
SHAPES = ((185, 256, "softplus"), (39, 256, "tanh"), (7, 32, "tanh"))
MEMBER_COUNT = 10
NETWORKS_PER_MEMBER = 6
LEARNING_RATE = 1e-4
MOMENTUM = 0.99
WEIGHT_DECAY = 1e-4
