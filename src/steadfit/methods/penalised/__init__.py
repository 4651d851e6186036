"""Ridge, lasso and the elastic net, under every loss."""
