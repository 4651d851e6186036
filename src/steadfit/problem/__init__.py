"""What is to be fitted and how: a model, a method and their options, ready to run on rows."""
