"""What SSMTL is made of: where the objects are, their sequences, and its network."""
