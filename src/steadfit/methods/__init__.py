"""The fitting methods. They reach a model only through its `Kernels`, and name none."""
