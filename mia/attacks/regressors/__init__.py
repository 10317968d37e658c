"""The models that attacks fit: regressors of the signal, and membership classifiers."""
