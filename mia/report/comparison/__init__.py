"""Many runs side by side: `mia compare`."""
