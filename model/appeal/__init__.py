"""The signal that is learnt from lists and plays."""
