"""Structure-preserving metric learning: a linear map that parts the classes and keeps the subgroups inside each."""
