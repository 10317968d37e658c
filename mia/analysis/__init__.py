"""From scores and roles to figures, findings, the verdict and the gate."""
