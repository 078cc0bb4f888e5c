"""Values on their way between a cell and the host. The Python client uses this package too, so it imports no other."""
