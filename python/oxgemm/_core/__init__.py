"""What all kinds of array share: the native module, the outputs' shapes, and the reading of arguments."""
