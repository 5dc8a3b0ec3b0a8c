"""Feature maps that several encoders share."""
