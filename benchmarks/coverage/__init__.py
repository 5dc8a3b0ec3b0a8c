"""Coverage of the default intervals on studies that are easy to get wrong."""
