"""`python -m steadfit` is the `steadfit` command."""

from steadfit.cli import main

if __name__ == "__main__":
    main()
