"""`t5lite prepare`: cleaning, near-duplicate removal and splitting."""
