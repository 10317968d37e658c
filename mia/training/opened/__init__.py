"""Any torch classifier or regressor, as an attacker who has its file can use it."""
