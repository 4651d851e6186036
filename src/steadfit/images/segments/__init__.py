"""Line segments among the edgels."""
