"""SavedModels for TF Serving: signatures, numbered versions, and the check before publishing."""
