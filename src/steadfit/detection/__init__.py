"""Find every instance of some shapes, among points or in an image."""
