"""The entry points. They check their arguments and choose where the work is done."""
