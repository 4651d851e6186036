"""What the robust methods do on the sample: find a structure, and judge its noise."""
